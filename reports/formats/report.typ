// The look of report.pdf. templates.py hands over the content; the main fonts are built into Typst.
#let report = json(bytes(sys.inputs.report))
#let faint = rgb("#59626c")
#let tint = rgb("#f4f6f8")
#let rows-kept-together = 24

#set document(title: report.title, author: report.author, date: none)
#set page(paper: "a4", margin: (x: 2cm, y: 2cm), numbering: "1")
#set text(font: "Libertinus Serif", size: 10.5pt, lang: "en", hyphenate: false)
#set heading(numbering: (..levels) => if levels.pos().len() == 1 { numbering("1", ..levels) })
#show heading: set block(above: 1.5em, below: 0.8em)
#show heading.where(level: 2): it => block(sticky: true, text(size: 11.5pt, it.body))
#set list(spacing: 0.9em)

// A word of `longest` letters or more may break: after a comma or an underscore, or else every so often.
#let breakable(words, longest) = words.replace(regex("\\S{" + str(longest) + ",}"), word => {
  word.text.replace(regex("[^,_]{0,16}[,_]|.{16}"), piece => piece.text + "\u{200b}")
})
// A short word is boxed, so that an option such as --batch never breaks after its dashes.
#let code(words) = {
  words.split(" ").map(word => if word.len() < 30 { box(raw(word)) } else { raw(word) }).join(raw(" "))
}
#let spans(all) = for (kind, words) in all {
  let set-as = (Code: code, Strong: strong).at(kind, default: plain => plain)
  set-as(breakable(words, 60))
}
#let caption(words) = text(size: 9pt, fill: faint, words)

#let show-table(it) = layout(room => {
  let cell(words, is-text) = if is-text { breakable(words, 24) } else { box(words) }
  let build(columns, size) = text(size: size, table(
    columns: columns,
    align: (x, y) => (if it.is_text.at(x) { left } else { right }) + (if y == 0 { bottom } else { top }),
    stroke: none,
    inset: (x: 0.45em, y: 0.38em),
    fill: (_, y) => if y > 0 and calc.even(y) { tint },
    table.header(..it.titles.map(title => strong(breakable(title, 16))), table.hline(stroke: 0.7pt)),
    ..it.cells.map(row => row.zip(it.is_text).map(pair => cell(..pair))).flatten(),
    table.hline(stroke: 0.3pt),
  ))
  let columns = it.titles.len()
  let fitting = (9pt, 8.5pt, 8pt).find(size => measure(build(columns, size)).width <= room.width)
  block(width: 100%, breakable: it.cells.len() > rows-kept-together, {
    block(sticky: true, below: 0.6em, caption(it.caption))
    build(columns, if fitting != none { fitting } else if columns > 10 { 6.8pt } else { 7.5pt })
  })
})

#let show-listing(it) = {
  let fills = (added: rgb("#d9ecf8"), removed: rgb("#fbe3d2"))
  set text(font: "DejaVu Sans Mono", size: 6.4pt, ligatures: false)
  grid(
    columns: 1fr,
    inset: (x: 4pt, y: 1.7pt),
    fill: (_, y) => {
      let (kind, _, heat) = it.lines.at(y)
      fills.at(kind, default: color.mix((rgb("#e69f00"), 70% * heat), (tint, 100% - 70% * heat), space: rgb))
    },
    ..it.lines.map(((kind, line, _)) => {
      text(fill: if kind == "skipped" { faint } else { black }, breakable(line, 100) + " ")
    }),
  )
}

// A user's picture keeps its own size, up to the text's width and 10 cm of height.
#let show-picture(it) = layout(room => {
  let size = measure(image(it.file))
  image(it.file, width: calc.min(size.width, room.width, 10cm * (size.width / size.height)), alt: it.caption)
})

#let show-block(it) = {
  if it.kind == "heading" { heading(level: 2, breakable(it.text, 60)) }
  if it.kind == "paragraph" {
    let leads-in = it.spans != () and it.spans.last().last().ends-with(":")
    block(sticky: leads-in, par(spans(it.spans)))
  }
  if it.kind == "bullets" { list(..it.items.map(spans)) }
  if it.kind == "listing" { show-listing(it) }
  if it.kind == "table" { block(above: 1.4em, below: 1.4em, show-table(it)) }
  if it.kind == "notice" {
    block(width: 100%, inset: 8pt, fill: rgb("#fdf6e7"), stroke: (left: 2.5pt + rgb("#e69f00")), spans(it.spans))
  }
  if it.kind == "figure" {
    block(breakable: false, above: 1.2em, below: 1.4em, {
      if it.is_own { show-picture(it) } else { image(it.file, width: 100%, alt: it.caption) }
      block(above: 0.5em, caption(it.caption))
    })
  }
}

#text(size: 20pt, weight: "bold", report.title)
#if report.author != "" { block(above: 1em, text(size: 12pt, report.author)) }
#block(above: 1em, text(fill: faint, report.subtitle))

#for (index, section) in report.sections.enumerate() {
  heading(section.title)
  for it in section.blocks { show-block(it) }
  if index == 0 and report.has_contents { block(breakable: false, above: 2em, outline(depth: 1)) }
}
