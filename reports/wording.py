"""Numbers and lists as the report's sentences write them."""

import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from experiments.layers import CATALOGUE
from reports.document import Code
from reports.table import three_digits
from tuner import Standings
from variants import Problem
from variants.model.precision import LAYOUTS, PRECISIONS

SHORT_NAMES = "A shape is shortened to its sizes in order, then the initial and value of each option."


def duration(microseconds: float) -> str:
    if microseconds >= 1e6:
        return f"{three_digits(microseconds / 1e6)} s"
    if microseconds >= 1e4:
        return f"{three_digits(microseconds / 1e3)} ms"
    return f"{three_digits(microseconds)} µs"


def amount(count: float, unit: str) -> str:
    """Writes a count with a metric prefix, as in 2.51 GFLOP."""
    power = min(4, (len(str(int(count))) - 1) // 3)
    return f"{three_digits(count / 1000**power)} {' kMGT'[power].strip()}{unit}"


def times(ratio: float) -> str:
    return f"{three_digits(ratio)}×"


def clipped(label: str, longest: int = 44) -> str:
    label = "".join(letter if letter.isprintable() else " " for letter in label)
    return label if len(label) <= longest else label[: longest - 1] + "…"


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    *first, last = names
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def naming(text: str, names: Iterable[str]) -> list[str]:
    """Splits the text into spans and sets these names as code, since many of them are plain words."""
    choices = "|".join(map(re.escape, sorted(filter(None, names), key=len, reverse=True)))
    spans = re.split(rf"(?<![\w.+-])({choices})(?![\w+-])", text) if choices else [text]
    return [Code(span) if index % 2 else span for index, span in enumerate(spans)]


def naming_variants(text: str, *every: Standings) -> list[str]:
    return naming(text, {row.record.variant for standings in every for row in standings.rows})


def short_card(gpu: str) -> str:
    return gpu.removeprefix("NVIDIA ")


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def unusual(row: Mapping[str, Any], *keys: str) -> list[str]:
    """Returns the row's dtype or layout, as `keys` ask, and leaves out one that is the default."""
    defaults = {"dtype": PRECISIONS[row.get("precision", "fp32")].default_dtype, "layout": LAYOUTS[0]}
    return [row[key] for key in keys if row.get(key) not in (None, defaults[key])]


def arithmetic(row: Mapping[str, Any]) -> str:
    """Names the row's precision, as in "tf32" or "fp16 with float16 tensors"."""
    return "".join([row["precision"], *(f" with {dtype} tensors" for dtype in unusual(row, "dtype"))])


def command_for(verb: str, problem: Problem, more: str = "", batch: str = "") -> str:
    """Returns a command on this problem, or "" if its operation has no file for a command to name."""
    return "" if problem.operation.has_no_file else f"{verb} {_options(problem, batch)} {more}".strip()


def _options(problem: Problem, batch: str) -> str:
    """Returns the options that name this problem on the command line."""
    layer = next((entry.name for entry in CATALOGUE if entry.shape == problem.shape_text), problem.shape_text)
    options = f"--layer {shlex.quote(layer)} --batch {batch or problem.batch}"
    if problem.dtype != problem.precision.default_dtype:
        options += f" --dtype {problem.dtype}"
    elif problem.precision.name != "fp32":
        options += f" --precision {problem.precision.name}"
    return options + (f" --layout {problem.layout}" if problem.layout != LAYOUTS[0] else "")


def short_name(problem: Problem) -> str:
    """Returns a name for a figure, which has no room for a shape as it is typed. SHORT_NAMES explains it."""
    operation, settings = problem.operation, problem.settings
    words = [problem.workload]
    if problem.workload == problem.layer:
        words = [operation.name, ",".join(settings[name] for name in operation.sizes)]
        given = [name for name in operation.options if name in settings]
        words += [name.lower() if name in operation.flags else name[0] + settings[name] for name in given]
    return " ".join(words if problem.layout == LAYOUTS[0] else [*words, problem.layout])
