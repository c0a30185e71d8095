"""Keeps the numbers in README.md and docs/ those of the recorded results: `python -m reports.documentation`.

The text between `<!-- recorded: NAME -->` and `<!-- end -->` is generated. EXCERPTS has the names.
"""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from experiments import recorded as shipped
from reports import summaries
from reports.evidence import LAB_BATCH, Evidence
from reports.figures.ladder import ladder
from reports.formats import markdown
from reports.sections import layer, method, networks, training, transfers
from reports.table import Column, Table, fingerprint
from tuner import Standings
from variants import UserError
from variants.errors import suggestion
from variants.files import write_output

FIGURE = Path("docs/figures/ladder.svg")
EXCERPT = re.compile(
    r"<!-- recorded: ([a-z0-9-]+) -->(?:(?:(?!<!-- recorded: ).)*?(<!-- end -->))?", re.DOTALL
)
NOTHING = "Nothing has been recorded."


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
    for path in [*root.glob("README.md"), *sorted(root.glob("docs/*.md"))]:
        old = path.read_text(encoding="utf-8")
        if (new := EXCERPT.sub(partial(_excerpt, evidence, path), old)) != old:
            yield path, new.encode()
    if standings := _lab_layer(evidence, "conv1"):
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
        # The blank lines keep the markers out of the table.
        legend = f"\n{markdown.escape(content.legend)}" if content.legend else ""
        content = f"\n{markdown.table(content)}\n{legend}" if content.rows else None
    return f"<!-- recorded: {name} -->\n{content or NOTHING}\n{end}"


def _card(evidence: Evidence) -> str:
    lines = []
    for machine in method.machines(evidence):
        if ceilings := evidence.ceilings.get(machine.gpu):
            lines.append(
                f"{machine.gpu}, {machine.software}; measured ceilings of {ceilings.fp32_flops / 1e6:.1f} "
                f"TFLOP/s in fp32 and {ceilings.memory_bytes / 1e6:.2f} TB/s."
            )
        if ceilings and ceilings.tf32_flops and ceilings.fp16_flops:
            lines.append(
                f"Its tensor cores reach {ceilings.tf32_flops / 1e6:.0f} TFLOP/s in tf32 and "
                f"{ceilings.fp16_flops / 1e6:.0f} in fp16."
            )
    return markdown.escape(" ".join(lines))


def _headline(evidence: Evidence) -> Table:
    lab = [summaries.layer_row(s) for s in evidence.family("lab") if s.problem.batch == LAB_BATCH]
    alexnet = list(map(summaries.layer_row, evidence.family("alexnet")))
    rows = [
        *lab,
        *({**row, "workload": f"AlexNet {row['workload']}"} for row in summaries.alexnet_means(alexnet)),
        *(row for row in alexnet if row["workload"] not in summaries.ALEXNET_CONVS),
        *map(summaries.network_row, evidence.profiles),
    ]
    columns = [
        *summaries.RESULT_COLUMNS[:4],
        Column("time_us", "kernellab µs", "number"),
        *(
            column
            for column in summaries.RESULT_COLUMNS
            if column.key in ("peer", "peer_us", "ratio", "note")
        ),
    ]
    return summaries.with_setting(Table("", "", columns, [row for row in rows if row["precision"] == "fp32"]))


def _family(name: str, evidence: Evidence) -> Table:
    return summaries.results_table("", "", summaries.family_rows(evidence, name))


def _direct(evidence: Evidence) -> Table:
    """The best that the lab's layers do with every multiplication."""
    only_direct = [
        replace(s, rows=[row for row in s.rows if row.variant and row.variant.is_direct])
        for s in evidence.family("lab")
    ]
    return summaries.results_table("", "", list(map(summaries.layer_row, only_direct)))


def _ladder(workload: str, evidence: Evidence) -> Table | None:
    standings = _lab_layer(evidence, workload)
    return layer.ladder_table(standings) if standings else None


def _lab_layer(evidence: Evidence, workload: str) -> Standings | None:
    wanted = workload, LAB_BATCH, "fp32"
    timed = (standings for standings in evidence.standings if standings.winner)
    return next(
        (s for s in timed if (s.problem.workload, s.problem.batch, s.problem.precision.name) == wanted), None
    )


EXCERPTS: Mapping[str, Callable[[Evidence], Table | str | None]] = {
    "card": _card,
    "headline": _headline,
    "lab-layers": partial(_family, "lab"),
    "ladder-conv1": partial(_ladder, "conv1"),
    "ladder-conv2": partial(_ladder, "conv2"),
    "alexnet": partial(_family, "alexnet"),
    "other-shapes": partial(_family, "other"),
    "tensor-cores": partial(_family, "tensor-cores"),
    "direct": _direct,
    "transfers": transfers.table,
    "networks": networks.summary,
    "training": training.table,
}

if __name__ == "__main__":
    try:
        print("\n".join(f"Rewrote {path}" for path in update(Path())) or "The docs agree with the records.")
    except UserError as error:
        sys.exit(str(error))
