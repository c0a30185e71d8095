"""How a source is judged. Most run in the worker, and a course file runs as a program of its own."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from tuner.compile import Binary
from tuner.devices.program import Program
from tuner.timing import course
from tuner.validate.validator import Validator
from tuner.verdict import Status, Verdict
from variants import Source

if TYPE_CHECKING:
    from tuner.timing.timer import Timer


class Adapter:
    """For a header's launches, a host function or a Python function."""

    takes_turns = True  # with the other finalists and the peers, under one timer
    makes_own_copies = False

    def check(self, validator: Validator, binary: Binary, varied: bool, again: bool) -> Verdict:
        program = Program(validator.device, binary)
        error = validator.validate(program, varied, again)
        if gap := program.module.unchecked():
            return Verdict(Status.NOT_CHECKED, f"Its results are right. {gap}")
        return Verdict(Status.OK, rel_error=error)

    def measure(
        self, validator: Validator, timer: Callable[[], "Timer"], binary: Binary, best_us: float | None,
        with_energy: bool,
    ) -> Verdict:  # fmt: skip
        return timer().measure(binary, best_us, with_energy)

    def has_counters(self, source: Source) -> bool:
        return not source.host


class CourseAdapter(Adapter):
    takes_turns = False
    makes_own_copies = True

    def check(self, validator: Validator, binary: Binary, varied: bool, again: bool) -> Verdict:
        return course.judge(validator, binary, varied=varied)

    def measure(
        self, validator: Validator, timer: Callable[[], "Timer"], binary: Binary, best_us: float | None,
        with_energy: bool,
    ) -> Verdict:  # fmt: skip
        return course.judge(validator, binary, timed=True, varied=True)

    def has_counters(self, source: Source) -> bool:
        return True


def adapter_of(source: Source) -> Adapter:
    return CourseAdapter() if source.course else Adapter()
