"""Which configurations and shapes a kernel is tried on, so that a bug has few places to hide."""

import random
from collections.abc import Iterator
from contextlib import suppress

from variants import Config, Problem, UserError, Variant
from variants.cards import Architecture
from variants.operation import Shape
from variants.space import Space

QUICK_FLOPS = 10**8  # about a second on the emulator
AFFORDABLE_FLOPS = 10**9
EMULATED_BATCH = 3
CONSIDERED_CONFIGS = 500
SMALL_SIZES = (3, 7, 16, 32, 63, 128)


def covering_configs(space: Space, most: int) -> list[Config]:
    """The default, then those that bring the most values not yet tried, until `most` or all there are."""
    default = space.default()
    if default is None or most == 1:
        return [default] if default is not None else []
    others = [config for config in space.candidates if config != default]
    if len(others) < most:
        return [default, *others]
    others = random.Random(0).sample(others, min(len(others), CONSIDERED_CONFIGS))
    chosen, tried = [default], set(default.items())
    while len(chosen) < most:
        config = max(others, key=lambda other: len(other.items() - tried))
        if config.items() <= tried:
            break
        chosen.append(config)
        tried.update(config.items())
    return chosen


def emulated_batch(problem: Problem) -> Problem:
    """A few images, or one of a large layer."""
    few = problem.at_batch(min(problem.batch, EMULATED_BATCH))
    return few if few.flops <= QUICK_FLOPS else problem.at_batch(1)


def awkward_problems(
    variant: Variant, problem: Problem, arch: Architecture, config: Config | None = None
) -> list[Problem]:
    """The operation's awkward shapes, each as near as the variant's `when` allows."""
    shapes = problem.operation.awkward_shapes(problem.shape)
    nearest = [_nearest_allowed(variant, problem, shape, arch, config) for shape in shapes]
    return [other for other in dict.fromkeys(nearest) if other != problem and other.flops <= QUICK_FLOPS]


def stand_in(variant: Variant, problem: Problem, config: Config, arch: Architecture) -> Problem | None:
    """A problem like this one on which the configuration is legal: a quick one, or else an affordable one."""

    def candidates() -> Iterator[Problem]:
        if (few_images := emulated_batch(problem)).flops <= QUICK_FLOPS:
            yield few_images
        yield from awkward_problems(variant, problem, arch, config)
        yield from (_shrunk(variant, problem, config, arch), few_images, problem)

    legal = (other for other in candidates() if not variant.why_not(other, arch, config))
    return next((other for other in legal if other.flops <= AFFORDABLE_FLOPS), None)


def _shrunk(variant: Variant, problem: Problem, config: Config, arch: Architecture) -> Problem:
    """For a configuration that needs a large batch or many maps: each size as small as it allows, in turn."""
    for name in ("B", *problem.operation.sizes):
        for size in (size for size in SMALL_SIZES if size < problem.shape[name]):
            with suppress(UserError):
                if not variant.why_not(
                    smaller := problem.reshaped({**problem.shape, name: size}), arch, config
                ):
                    problem = smaller
                    break
    return problem


def _nearest_allowed(
    variant: Variant, start: Problem, goal: Shape, arch: Architecture, config: Config | None
) -> Problem:
    """Goes straight to the goal or, failing that, makes each of its changes that is allowed."""
    side = {name: goal["W"] for name in "HW" if "W" in goal}  # for kernels that need square images
    reached = start
    for change in (goal, side, *({name: size} for name, size in goal.items())):
        with suppress(UserError):
            if not variant.why_not(changed := start.reshaped({**reached.shape, **change}), arch, config):
                reached = changed
                if change is goal:
                    break
    return reached
