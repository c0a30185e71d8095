"""What can be told of a problem that is too large for the emulator, without running it."""

from dataclasses import replace

from tuner.checking.cases import QUICK_FLOPS, covering_configs, stand_in, with_more_images
from tuner.checking.check import THOROUGH, Finding
from tuner.compile.limits import check_launches
from tuner.judge import Judge
from tuner.predict.sampling import count
from tuner.verdict import Rejected, Status, Verdict
from variants import Config, Problem, Source, UserError, Variant, render

INT_LIMIT = 2**31
MOST_INSTRUCTIONS = 1e8  # some 20 s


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


def check_at_any_size(judge: Judge, variant: Variant, problem: Problem, config: Config) -> Verdict:
    """Without a card, it compiles for the real problem, and validates on one that the emulator can afford."""
    varied = not variant.is_built_in
    if judge.card:
        return judge.check(render(variant, problem, config, judge.arch), varied)
    try:
        real = judge.compile(render(variant, problem, config, judge.arch))
    except Rejected as rejected:
        return Verdict(rejected.status, rejected.message)
    if problem.operation.has_fixed_answer:
        return replace(_check_in_full(judge, real.source), resources=real.resources)
    small = stand_in(variant, problem, config, judge.arch)
    if small is None:
        return Verdict(Status.NOT_CHECKED, "`when` allows no shape that is small enough for the emulator.")
    try:
        source = render(variant, small, config, judge.arch)
    except UserError as error:
        return Verdict(Status.INVALID, str(error))
    verdict = judge.check(source, varied)
    if varied and verdict.status is Status.OK and small.batch < problem.batch:
        small, verdict = _on_many_images(judge, variant, problem, config, small) or (small, verdict)
    sentences = [f"On {small}: {verdict.message or 'right.'}"]
    if verdict.status is Status.OK and small != problem:
        sentences += [f"{problem} was not run.", index_warning(real.source)]
    details = {**verdict.details, "emulated_layer": small.layer, "emulated_batch": small.batch}
    return replace(verdict, resources=real.resources, message=" ".join(sentences).strip(), details=details)


def _on_many_images(
    judge: Judge, variant: Variant, problem: Problem, config: Config, few: Problem
) -> tuple[Problem, Verdict] | None:
    """A few images never leave a GEMM's first row of tiles. Returns None if more of them show nothing new."""

    def adds_images(other: Problem) -> bool:
        return few.batch < other.batch and other.cost <= 2 * QUICK_FLOPS  # `when` may round the batch up

    def verdict_on(other: Problem) -> Verdict:
        try:
            return judge.check(render(variant, other, config, judge.arch))
        except UserError as error:
            return Verdict(Status.INVALID, str(error))

    many, real = with_more_images(variant, problem, config, judge.arch)
    if many and adds_images(many):
        if (verdict := verdict_on(many)).status is Status.OK:
            return None
        # A kernel may rightly be written for the layer's own sizes, so only the batch can be blamed.
        if verdict.status is not Status.TIMEOUT and verdict_on(many.at_batch(few.batch)).status is Status.OK:
            return many, verdict
    return (real, verdict_on(real)) if adds_images(real) else None


def _check_in_full(judge: Judge, source: Source) -> Verdict:
    """There is no answer for any smaller problem."""
    try:
        judge.admit(source.problem)
        work = (
            0
            if source.is_function
            else sum(e.blocks * sum(t.instructions for t in e.tallies) for e in count(source))
        )
    except UserError:
        limit = "It has too much data for the emulator, which takes about 100 million elements."
        return Verdict(Status.NOT_CHECKED, f"{limit} Use a GPU.")
    except Rejected:  # the whole run names the fault
        work = 0
    if work > MOST_INSTRUCTIONS:
        sizes = (
            f"Its warps execute {work:.1e} instructions, and the emulator's limit is {MOST_INSTRUCTIONS:.0e}."
        )
        return Verdict(Status.NOT_CHECKED, f"{sizes} Use a GPU, or smaller arrays.")
    verdict = judge.check(source)
    return replace(verdict, message=verdict.message or f"On {source.problem}: right.")


def index_warning(source: Source) -> str:
    """Empty unless an array is too long for a 32-bit index."""
    name = max((*source.problem.tensors, *source.workspaces), key=source.size_of)
    if (size := source.size_of(name)) <= INT_LIMIT:
        return ""
    return f"Warning: {name} has {size:,} elements, over 2^31, so an `int` index into it would overflow."
