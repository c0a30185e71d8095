"""What can be told of a problem that is too large for the emulator, without running it."""

from tuner.compile.limits import check_launches
from tuner.judge import Judge
from tuner.validate.cases import covering_configs
from tuner.validate.check import THOROUGH, Finding
from tuner.verdict import Rejected, Verdict
from variants import Config, Problem, Source, Variant, render

INT_LIMIT = 2**31


def hold_to_limits(judge: Judge, variant: Variant, problem: Problem, config: Config | None) -> Finding | None:
    """The first configuration that a card would refuse. The default is compiled too, for its arguments."""
    configs = [config] if config else covering_configs(variant.space(problem, judge.arch), THOROUGH[0])
    for chosen in configs:
        source = render(variant, problem, chosen, judge.arch)
        try:
            check_launches(source)
            if chosen is configs[0]:
                judge.compile(source)
        except Rejected as rejected:
            return Finding(variant, problem, chosen, Verdict(rejected.status, rejected.message))
    return None


def index_warning(source: Source) -> str:
    """Empty unless an array is too long for a 32-bit index."""
    name = max((*source.problem.tensors, *source.workspaces), key=source.size_of)
    if (size := source.size_of(name)) <= INT_LIMIT:
        return ""
    return f"Warning: {name} has {size:,} elements, over 2^31, so an `int` index into it would overflow."
