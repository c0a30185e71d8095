"""Keeps the numbers in README.md and docs/ those of the recorded results: `python -m reports.documentation`.

The text between `<!-- recorded: NAME -->` and `<!-- end -->` is generated. EXCERPTS has the names.
"""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from experiments import recorded as shipped
from reports import headline, summaries
from reports.evidence import LAB_BATCH, LAB_LAYERS, Evidence
from reports.figures.ladder import ladder
from reports.formats import markdown
from reports.frames import Row, in_best_layout, rows_of
from reports.models import model_row
from reports.sections import layer, networks, training
from reports.table import Column, Table, fingerprint, three_digits
from reports.tables import layer_row
from reports.wording import listed, short_card
from tuner import Store
from variants import UserError, built_in_variants
from variants.errors import suggestion
from variants.files import write_output

ROOT = Path(__file__).resolve().parents[1]
CATALOGUED = "conv", "gemm", "conv_grad_weights", "conv_transpose"
FIGURE = Path("docs/figures/ladder.svg")
EXCERPT = re.compile(
    r"<!-- recorded: ([a-z0-9-]+) -->(?:(?:(?!<!-- recorded: ).)*?(<!-- end -->))?", re.DOTALL
)
NOTHING = "Nothing has been recorded."
TENSOR_CORE_RUNGS = [
    "ldmatrix",
    "ldmatrix_pipelined",
    "ldmatrix_patch",
    "wgmma",
    "wgmma_pipelined",
    "wgmma_producer",
    "wgmma_split",
    "stem",
    "wgmma_stem",
]


def update(root: Path) -> list[Path]:
    """Rewrites what is outdated, and returns those files."""
    changes = dict(_changes(root))
    for path, content in changes.items():
        write_output(path, content)
    return list(changes)


def outdated(root: Path) -> list[Path]:
    return [path for path, _ in _changes(root)]


@cache
def _evidence() -> Evidence:
    return Evidence(shipped.recorded(), is_recorded=True)


def _changes(root: Path) -> Iterator[tuple[Path, bytes]]:
    evidence = _evidence()
    for path in [
        *root.glob("README.md"),
        *root.glob("benchmarks/README.md"),
        *sorted(root.glob("docs/*.md")),
    ]:
        old = path.read_text(encoding="utf-8")
        if (new := EXCERPT.sub(partial(_excerpt, evidence, path), old)) != old:
            yield path, new.encode()
    lab = in_best_layout(evidence.family("lab"))
    first = lab[(lab["batch"] == LAB_BATCH) & (lab["workload"] == LAB_LAYERS[0])]
    for standings in sorted(first["standings"], key=lambda of_card: -len(of_card.rows))[:1]:
        # Matplotlib's versions draw different bytes, so the figure is judged by the numbers behind it.
        stamp = f"<!-- numbers: {fingerprint(layer.ladder_table(standings).to_csv())} -->".encode()
        if not (root / FIGURE).exists() or stamp not in (root / FIGURE).read_bytes():
            yield root / FIGURE, ladder(standings)["svg"] + stamp + b"\n"


def _excerpt(evidence: Evidence, path: Path, marked: re.Match[str]) -> str:
    name, end = marked.groups()
    if name not in EXCERPTS:
        raise UserError(f"{path}: there is no recorded {name!r}. {suggestion(name, EXCERPTS)}")
    if not end:
        raise UserError(f"{path}: the recorded {name!r} has no end. Add <!-- end --> after it.")
    content = EXCERPTS[name](evidence)
    if isinstance(content, Table):
        content = _naming_cards(content)
        # The blank lines keep the markers out of the table.
        legend = f"\n{markdown.escape(content.legend)}" if content.legend else ""
        content = f"\n{markdown.table(content)}\n{legend}" if content.rows else None
    return f"<!-- recorded: {name} -->\n{content or NOTHING}\n{end}"


def _naming_cards(table: Table) -> Table:
    """These tables have no title that could name a card for all rows."""
    columns = [replace(c, title=c.title or "Card") if c.key == "gpu" else c for c in table.columns]
    return replace(table, columns=columns, rows=[{**r, "gpu": short_card(r["gpu"])} for r in table.rows])


def _cards(evidence: Evidence) -> str:
    lines = []
    for gpu in evidence.cards:
        line = f"{gpu}, {evidence.software(gpu)}"
        if ceilings := evidence.ceilings.get(gpu):
            rates = {"fp32": ceilings.fp32_flops, "tf32": ceilings.tf32_flops, "fp16": ceilings.fp16_flops}
            flops = listed(f"{three_digits(rate / 1e6)} in {name}" for name, rate in rates.items() if rate)
            line += f". Measured ceilings: {ceilings.memory_bytes / 1e6:.2f} TB/s; in TFLOP/s, {flops}"
        lines.append(f"- {markdown.escape(line)}.")
    return "\n".join(lines)


def _comparison(rows: Sequence[Row], *always: str) -> Table:
    """Only what a reader compares. The report has the rest."""
    *columns, note = (column for column in summaries.RESULT_COLUMNS if column.title)
    columns = [replace(c, title="kernellab µs") if c.key == "time_us" else c for c in columns]
    table = Table("", "", [*columns, note], rows)
    shown = summaries.with_setting(table).without("spread_us", "rel_error", "tflops").columns
    return replace(table, columns=[c for c in table.columns if c in shown or c.key in ("gpu", *always)])


def _family(name: str, evidence: Evidence, always: Sequence[str] = ()) -> Table:
    return _comparison(summaries.family_rows(evidence, name), *always)


def _examples(_: Evidence) -> Table:
    records = Store(ROOT / "examples" / "recorded").read()
    return _comparison(rows_of(Evidence(records, is_recorded=True).layers))


def _direct(evidence: Evidence) -> Table:
    """The best that the lab's layers do with every multiplication."""
    only_direct = [
        replace(s, rows=[row for row in s.rows if row.variant and row.variant.is_direct])
        for s in evidence.family("lab")["standings"]
    ]
    return _comparison(list(map(layer_row, only_direct)))


def _tensor_core_ladder(evidence: Evidence) -> Table:
    """A row for each float16 layer that `ldmatrix` was timed on, and a column for each variant."""
    layers = [s for s in evidence.standings if s.problem.dtype == "float16" and s.row("ldmatrix")]
    times = [{row.record.variant: row.time_us for row in standings.rows} for standings in layers]
    rungs = [Column(name, name, "number") for name in TENSOR_CORE_RUNGS]
    subject = [Column("workload", "Layer"), Column("batch", "Batch", "count"), Column("gpu", "Card")]
    rows = [{**layer_row(standings), **of_layer} for standings, of_layer in zip(layers, times, strict=True)]
    return Table("", "", [*subject, *rungs, Column("peer_us", "Peer", "number")], rows)


def _models(evidence: Evidence) -> Table:
    latest = {(r.workload, r.precision, r.batch): model_row(r) for r in evidence.models}
    groups = list(headline.GROUPS)
    rows = sorted(
        latest.values(), key=lambda r: (groups.index(r["group"]), r["precision"], -r["batch"], r["workload"])
    )
    table = _comparison(rows, "precision", "rel_error").without("variant", "dtype", "layout", "peer")
    more = Column("following_us", "Following µs", "number"), Column("group", "Group")
    return replace(table, columns=[*table.columns[:-1], *more, table.columns[-1]])


def _catalogue(_: Evidence) -> str:
    """Lists the kernels as their headers describe them, with links from docs/."""
    lines = []
    for op in CATALOGUED:
        lines += ["", f"| `{op}` | Parent | Idea |", "| --- | --- | --- |"]
        for each in (variant for variant in built_in_variants(op) if variant.origin is variant):
            path, parent = each.path.relative_to(ROOT), f"`{each.parent}`" if each.parent else ""
            lines.append(f"| [`{each.name}`](../{path}) | {parent} | {markdown.escape(each.idea)} |")
    return "\n".join([*lines, ""])


EXCERPTS: Mapping[str, Callable[[Evidence], Table | str | None]] = {
    "card": _cards,
    "catalogue": _catalogue,
    "headline": headline.table,
    "lab-layers": partial(_family, "lab"),
    "alexnet": partial(_family, "alexnet"),
    "other-shapes": partial(_family, "other"),
    "tensor-cores": partial(_family, "tensor-cores", always=["precision", "rel_error"]),
    "tensor-core-ladder": _tensor_core_ladder,
    "backward": partial(_family, "backward", always=["precision"]),
    "direct": _direct,
    "examples": _examples,
    "networks": networks.summary,
    "training": training.table,
    "models": _models,
}

if __name__ == "__main__":
    try:
        print("\n".join(f"Rewrote {path}" for path in update(Path())) or "The docs agree with the records.")
    except UserError as error:
        sys.exit(str(error))
