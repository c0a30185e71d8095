"""Numbers and lists as the report's sentences write them."""

from collections.abc import Iterable

from reports.table import three_digits
from variants import Problem


def duration(microseconds: float) -> str:
    if microseconds >= 1e6:
        return f"{three_digits(microseconds / 1e6)} s"
    if microseconds >= 1e4:
        return f"{three_digits(microseconds / 1e3)} ms"
    return f"{three_digits(microseconds)} µs"


def times(ratio: float) -> str:
    return f"{three_digits(ratio)}×"


def listed(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def options_for(problem: Problem) -> str:
    """What names this problem on the command line."""
    precision = f" --precision {problem.precision.name}" * (problem.precision.name != "fp32")
    layer = (
        problem.workload if problem.workload.replace(".", "").replace("-", "").isalnum() else problem.layer
    )
    return f"--layer {layer} --batch {problem.batch}{precision}"


def short_name(problem: Problem) -> str:
    """For a figure, which has no room for a shape as it is typed."""
    shape = problem.shape
    if problem.workload != problem.layer or problem.operation.name not in ("conv", "gemm"):
        return problem.workload
    if problem.operation.name == "gemm":
        return f"{shape['K']} → {shape['N']}"
    stride = f"/{shape['STRIDE']}" * (shape["STRIDE"] > 1)
    return f"{shape['C']}×{shape['H']}×{shape['W']} → {shape['M']}, {shape['K']}×{shape['K']}{stride}"
