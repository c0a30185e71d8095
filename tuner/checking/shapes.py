"""Draws awkward shapes: small relatives of a layer that a variant's `when` allows."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations, cycle, product

from variants import Problem, UserError
from variants.model.operation import Shape

Allowed = Callable[[Problem], bool]

SMALL_COST = 3 * 10**6
CANDIDATES = 4  # drawn for each shape that is kept
MULTIPLES = (1, 2, 4, 8, 16, 32, 64, 128, 256)
LARGEST_WINDOW, LARGEST_OPTION = 11, 4


class Shapes:
    """The shapes that can be reached from a layer by steps that are all allowed."""

    def __init__(self, layer: Problem, allowed: Allowed) -> None:
        self.layer, self._allowed, operation = layer, allowed, layer.operation
        self.extents = ["B"] * operation.has_batch + [
            name for name in operation.sizes if name not in operation.pairs
        ]
        settings = [name for name in (*operation.sizes, *operation.options) if name not in self.extents]
        self.sides = {name: operation.sides(name) for name in (*settings, *self.extents)}
        self.name_of = {side: name for name, sides in self.sides.items() for side in sides}
        self._known: dict[tuple[object, ...], Problem | None] = {}

    def sizes(self, problem: Problem) -> dict[str, int]:
        """Without the derived ones."""
        return {side: problem.shape[side] for side in self.name_of}

    def changed(self, problem: Problem, changes: Shape) -> Problem | None:
        """None if the operation or the variant rules it out."""
        sizes = self.sizes(problem) | dict(changes)
        if (key := (problem.dtype, problem.layout, *sizes.values())) not in self._known:
            self._known[key] = None
            with suppress(UserError):
                if self._allowed(other := problem.reshaped(sizes)):
                    self._known[key] = other
        return self._known[key]

    def steps(self, problem: Problem, side: str, value: int) -> Iterator[Problem]:
        """The ways to give one size this value: alone, or with those that it may be tied to."""
        name, sizes = self.name_of[side], self.sizes(problem)
        changes = [{side: value}, both := dict.fromkeys(self.sides[name], value)]
        if name in self.extents:  # such as H == W, or C == M == GROUPS
            equal = [other for other in sizes if other != side and sizes[other] == sizes[side] > 1]
            changes += [dict.fromkeys((side, *tied), value) for tied in (*zip(equal), equal)]
        elif value > 1:  # it may have to fit in the extents, or to divide them
            changes.append({extent: -(-sizes[extent] // value) * value for extent in self.extents} | both)
        return (other for change in changes if (other := self.changed(problem, change)))

    def nearest(self, goal: Shape, start: Problem | None = None) -> Problem:
        """Settings move first, while the layer's own extents leave room for them."""
        reached = start or self.layer
        if direct := self.changed(reached, goal):
            return direct
        for side in (*goal, *goal):  # a later step may have made room for an earlier one
            values = _towards(goal[side], reached.shape[side]) if side in self.extents else [goal[side]]
            reached = next((step for value in values for step in self.steps(reached, side, value)), reached)
        return reached

    def draw(self, generator: random.Random, forms: Sequence[Problem]) -> Iterator[Problem]:
        """Endless, with repeats. Of every few candidates, it keeps the one with the most new traits.

        `forms` is the layer in each dtype and layout to be drawn.
        """
        seen, were_large = self._traits(self.layer), set[str]()

        def novelty(other: Problem) -> tuple[int, ...]:
            return other.cost <= SMALL_COST, len(_large(other) - were_large), len(self._traits(other) - seen)

        order = [None, *self.extents[:2], None, *self.extents[2:], None]
        for multiple, large in cycle(product((1, 4), order)):
            drawn = [
                self._small(generator, generator.choice(forms), large, multiple) for _ in range(CANDIDATES)
            ]
            best = max(drawn, key=novelty)
            seen |= self._traits(best)
            were_large |= _large(best)
            yield best

    def _small(self, generator: random.Random, start: Problem, large: str | None, multiple: int) -> Problem:
        problem = self.nearest(self._goal(generator, large, multiple), start)
        others = [extent for extent in self.extents if extent != large]
        for extent in generator.choices(others, k=3 * len(others)):
            if problem.cost > SMALL_COST:
                halved = self.nearest({extent: -(-problem.shape[extent] // 2)}, problem)
                problem = halved if not large or halved.shape[large] == problem.shape[large] else problem
        return problem

    def _goal(self, generator: random.Random, large: str | None, multiple: int) -> Shape:
        """One extent is large and the others tiny, or all are middling."""
        goal: dict[str, int] = {}
        for name in generator.sample(list(self.sides), len(self.sides)):
            if name not in self.extents:
                values = [self._setting(generator, name) for _ in self.sides[name]]
                values = values[:1] * len(values) if generator.random() < 0.4 else values
                goal.update(zip(self.sides[name], values, strict=True))
        for name in sorted(self.extents, key=lambda name: (name == large, generator.random())):
            usual = max(self.layer.shape[name], self.layer.operation.example.get(name, 0))
            if name == large:
                low, high = (33, 75) if usual < 16 else (257, 330) if usual < 512 else (1025, 1100)
                size = generator.randint(*(257, 330) if name == "B" else (low, high)) | 1
            elif large:
                size = generator.randint(1, 3 if usual < 64 or name == "B" else 12)
            else:
                size = generator.randint(1, 10 if usual < 16 else 40 if usual < 512 else 150)
            is_rounded = name == large or (not large and generator.random() < 0.7)
            goal[name] = -(-size // multiple) * multiple if is_rounded else size
        return goal

    def _setting(self, generator: random.Random, name: str) -> int:
        operation = self.layer.operation
        if name in operation.flags:
            return int(generator.random() < 0.4)
        own, example = self.layer.shape[self.sides[name][0]], operation.example.get(name, 0)
        if name not in operation.options:
            return generator.choice([own, generator.randint(1, 5), generator.randint(1, LARGEST_WINDOW)])
        default = operation.options[name]
        other = generator.randint(default + 1, max(default + LARGEST_OPTION - 1, example))
        return generator.choice([default, own, other, other])

    def _traits(self, problem: Problem) -> set[tuple[object, ...]]:
        """What a mistake may depend on: remainders, which of two sizes is larger, and which options meet."""
        sizes, options = self.sizes(problem), problem.operation.options
        is_set = {
            side: sizes[side] != options[name] for side, name in self.name_of.items() if name in options
        }
        return {
            *((problem.dtype, problem.layout, side, size > 1) for side, size in sizes.items()),
            *((side, size % 4, size > 4) for side, size in problem.shape.items()),
            *(
                (a, b, _compare(sizes[a], sizes[b]), min(sizes[a], sizes[b]) > 1)
                for a, b in combinations(sizes, 2)
            ),
            *((a, is_set[a], b, is_set[b]) for a, b in combinations(is_set, 2)),
        }


def _large(problem: Problem) -> set[str]:
    """Returns the sizes that overflow a byte. Derived ones count, since a stride can shrink a large input."""
    return {name for name, size in problem.shape.items() if size > 256}


def _towards(goal: int, allowed: int) -> list[int]:
    """Values near the goal, and then nearer to one that is allowed, with which they share a remainder."""
    divisors = [divisor for divisor in range(3, 100) if allowed % divisor == 0]
    moduli = sorted({*MULTIPLES, *divisors})
    starts = [goal + (allowed - goal) * sixteenths // 16 for sixteenths in (0, 1, 2, 4, 8, 12)]
    values = {start + (allowed - start) % modulus for start in starts for modulus in moduli}
    return sorted(values, key=lambda value: max(value / goal, goal / value))


def _compare(first: int, second: int) -> int:
    return (first > second) - (first < second)
