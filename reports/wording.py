"""Numbers and lists as the report's sentences write them."""

import re
from collections.abc import Iterable

from experiments.layers import CATALOGUE
from reports.document import Code
from reports.table import three_digits
from tuner import Standings
from variants import Problem


def duration(microseconds: float) -> str:
    if microseconds >= 1e6:
        return f"{three_digits(microseconds / 1e6)} s"
    if microseconds >= 1e4:
        return f"{three_digits(microseconds / 1e3)} ms"
    return f"{three_digits(microseconds)} µs"


def amount(count: float, unit: str) -> str:
    """As in 2.51 GFLOP."""
    power = min(4, (len(str(int(count))) - 1) // 3)
    return f"{three_digits(count / 1000**power)} {' kMGT'[power].strip()}{unit}"


def times(ratio: float) -> str:
    return f"{three_digits(ratio)}×"


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    *first, last = names
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def naming(text: str, names: Iterable[str]) -> list[str]:
    """The spans of a paragraph in which these names are set as code, for many are plain words."""
    choices = "|".join(map(re.escape, sorted(filter(None, names), key=len, reverse=True)))
    spans = re.split(rf"(?<![\w.+-])({choices})(?![\w+-])", text) if choices else [text]
    return [Code(span) if index % 2 else span for index, span in enumerate(spans)]


def naming_variants(text: str, *every: Standings) -> list[str]:
    return naming(text, {row.record.variant for standings in every for row in standings.rows})


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def options_for(problem: Problem, batch: str = "") -> str:
    """What names this problem on the command line."""
    layer = next((entry.name for entry in CATALOGUE if entry.shape == problem.layer), problem.layer)
    precision = f" --precision {problem.precision.name}" * (problem.precision.name != "fp32")
    return f"--layer {layer} --batch {batch or problem.batch}{precision}"


def short_name(problem: Problem) -> str:
    """For a figure, which has no room for a shape as it is typed."""
    shape = problem.shape
    if problem.workload != problem.layer or problem.operation.name not in ("conv", "gemm"):
        return problem.workload
    if problem.operation.name == "gemm":
        return f"{shape['K']} → {shape['N']}"
    stride = f"/{shape['STRIDE']}" * (shape["STRIDE"] > 1)
    return f"{shape['C']}×{shape['H']}×{shape['W']} → {shape['M']}, {shape['K']}×{shape['K']}{stride}"
