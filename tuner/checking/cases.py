"""Which configurations and shapes a kernel is tried on, so that a bug has few places to hide."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, product
from math import prod
from typing import NamedTuple

from tuner.checking.shapes import Shapes
from tuner.compile.limits import check_launches
from tuner.verdict import Rejected
from variants import Config, Problem, UserError, Variant, render
from variants.cards import MAX_GRID, Architecture
from variants.space import Space, Value

QUICK_FLOPS = 10**8  # about a second on the emulator
AFFORDABLE_FLOPS = 10**9
EMULATED_BATCH, MANY_IMAGES = 3, 1100
CONSIDERED_CONFIGS = 500
MOST_DRAWS = 40
GRID_LIMIT = MAX_GRID[1]  # along y and z
MOST_THREADS = 10**7


class Case(NamedTuple):
    problem: Problem
    config: Config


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
    return few if few.cost <= QUICK_FLOPS else problem.at_batch(1)


def shapes_for(variant: Variant, layer: Problem, arch: Architecture, config: Config | None) -> Shapes:
    return Shapes(layer, lambda other: not variant.why_not(other, arch, config))


def awkward_cases(
    variant: Variant, layer: Problem, arch: Architecture, config: Config | None, tried: Iterable[Config] = ()
) -> Iterator[Case]:
    """Always the same. Each shape gets `config`, or else one with the values that have been tried least."""
    generator, seen = random.Random(0), {layer}
    forms = [form for form in _forms(variant, layer) if not variant.why_not(form, arch, config)]
    uses = Counter(value for earlier in tried for value in earlier.items())
    for problem in islice(shapes_for(variant, layer, arch, config).draw(generator, forms), MOST_DRAWS):
        if problem not in seen and problem.cost <= QUICK_FLOPS:
            seen.add(problem)
            chosen = config or _least_used(variant.space(problem, arch), uses, generator)
            uses.update(chosen.items())
            yield Case(problem, chosen)


def past_grid_limit(
    variant: Variant, layer: Problem, arch: Architecture, config: Config | None
) -> Iterator[Case]:
    """Where a grid stops growing at its limit, the code for the images beyond runs on no smaller batch."""
    if not layer.operation.has_batch:
        return
    shapes = shapes_for(variant, layer, arch, config)
    goal = {side: 1 for side in shapes.name_of if shapes.name_of[side] not in layer.operation.options}
    problem = shapes.changed(shapes.nearest(goal), {"B": GRID_LIMIT + 2})
    if problem is None or problem.cost > QUICK_FLOPS:
        return
    configs = [config] if config else covering_configs(variant.space(problem, arch), 12)
    by_threads = {}
    for chosen in configs:
        with suppress(UserError, Rejected):
            check_launches(source := render(variant, problem, chosen, arch))
            if any(GRID_LIMIT in launch.grid for launch in source.launches):
                by_threads[sum(launch.threads * prod(launch.grid) for launch in source.launches)] = chosen
    if by_threads and min(by_threads) <= MOST_THREADS:
        yield Case(problem, by_threads[min(by_threads)])


def stand_in(variant: Variant, problem: Problem, config: Config, arch: Architecture) -> Problem | None:
    """A problem like this one on which the configuration is legal: a quick one, or else an affordable one."""
    few_images, shapes = emulated_batch(problem), shapes_for(variant, problem, arch, config)
    if problem.operation.has_batch:  # `when` may allow only some batches
        few_images = shapes.nearest({"B": few_images.batch})
    if few_images.cost <= QUICK_FLOPS and not variant.why_not(few_images, arch, config):
        return few_images
    if not problem.operation.is_built_in:
        return halved(shapes)
    small = shapes.nearest(
        {name: min(problem.shape[name], EMULATED_BATCH if name == "B" else 19) for name in shapes.extents}
    )
    if small.cost > QUICK_FLOPS:
        small = shapes.nearest(dict.fromkeys(shapes.extents, 3), small)
    return small if small.cost <= AFFORDABLE_FLOPS else None


def with_more_images(
    variant: Variant, problem: Problem, config: Config, arch: Architecture
) -> tuple[Problem | None, Problem]:
    """Returns two quick problems: one with many small images, and one with as many real ones as fit."""
    shapes = shapes_for(variant, problem, arch, config)
    real = shapes.nearest({"B": max(1, min(problem.batch, problem.batch * QUICK_FLOPS // problem.cost))})
    many = shapes.nearest({"B": min(problem.batch, MANY_IMAGES)})
    return halved(shapes, many, kept="B") if real.batch < many.batch else None, real


def halved(shapes: Shapes, start: Problem | None = None, kept: str = "") -> Problem | None:
    """The layer with its largest size halved until it is quick, so that it still spans many blocks."""
    problem, extents = start or shapes.layer, [name for name in shapes.extents if name != kept]
    while extents and problem.cost > QUICK_FLOPS / 4:
        largest = max(extents, key=problem.shape.__getitem__)
        smaller = shapes.nearest({largest: problem.shape[largest] // 2 | 1}, problem)
        if smaller.cost >= problem.cost:
            break
        problem = smaller
    return problem if problem.cost <= AFFORDABLE_FLOPS else None


def _forms(variant: Variant, layer: Problem) -> Iterator[Problem]:
    """The layer in each dtype and layout that the variant declares."""
    for dtype, layout in product(dict.fromkeys([layer.dtype, *variant.dtypes]), variant.layouts):
        other = variant.precisions[0] if dtype == "float32" else None
        with suppress(UserError):
            precision = layer.precision.name if dtype == layer.dtype else other
            yield layer.in_form(precision, dtype, layout)


def _least_used(space: Space, uses: Counter[tuple[str, Value]], generator: random.Random) -> Config:
    def by_use(name: str) -> list[Value]:
        return sorted(space.params[name], key=lambda value: (uses[name, value], generator.random()))

    return Space({name: by_use(name) for name in space.params}, space.rules).default() or Config()
