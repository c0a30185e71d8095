"""From a failure on a drawn shape to the smallest shape that still fails, and the sizes that matter."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from tuner.validate.cases import QUICK_FLOPS, Case, shapes_for
from tuner.validate.shapes import Shapes
from tuner.verdict import Status, Verdict
from variants import Variant
from variants.cards import Architecture

MOST_TRIES = 24  # each may need a compile
SIZES = (0, 1, 2, 3, 4, 5, 9, 17, 33, 65, 129, 257)  # a limit is often a power of two


class Shrinker:
    """`layer` is a case that passed."""

    def __init__(
        self, variant: Variant, arch: Architecture, layer: Case, verdict_of: Callable[[Case], Verdict]
    ) -> None:
        self._variant, self._arch, self._layer = variant, arch, layer
        self._verdicts: dict[Case, Verdict] = {}
        self._verdict_of = verdict_of

    def explain(self, failure: Case, verdict: Verdict) -> tuple[Case, Verdict]:
        """The smallest case found that fails in the same way, and its verdict with the blame added."""
        self._verdicts[failure] = verdict
        usual = Case(failure.problem, self._layer.config)
        if self._is_legal(usual) and self._status(usual) is verdict.status:
            failure = usual
        shapes = shapes_for(self._variant, self._layer.problem, self._arch, failure.config)
        smallest = self._smallest(shapes, failure)
        cures = dict(self._cures_from_layer(shapes, smallest)) or dict(self._cures_seen(shapes, smallest))
        found = self._verdicts[smallest]
        return smallest, replace(found, message=f"{found.message}\n{self._blame(shapes, smallest, cures)}")

    def _is_legal(self, case: Case) -> bool:
        return not self._variant.why_not(case.problem, self._arch, case.config)

    def _status(self, case: Case) -> Status:
        if case not in self._verdicts:
            self._verdicts[case] = self._verdict_of(case)
        return self._verdicts[case].status

    def _smallest(self, shapes: Shapes, failure: Case) -> Case:
        """Small values first, since most sizes do not matter; then bisection, for those that do."""
        for side in shapes.name_of:
            tries = (self._reduced(shapes, failure, side, size) for size in SIZES)
            failure = next(filter(None, tries), failure)
        for side in shapes.name_of:
            low = max((size for size in SIZES if size < failure.problem.shape[side]), default=0)
            while (middle := (low + failure.problem.shape[side]) // 2) > low:
                reduced = self._reduced(shapes, failure, side, middle)
                low, failure = (low, reduced) if reduced else (middle, failure)
        return failure

    def _reduced(self, shapes: Shapes, failure: Case, side: str, size: int) -> Case | None:
        """The case with this size, or the nearest allowed, if that is smaller and fails likewise."""
        problem, config = failure
        if size >= problem.shape[side] or len(self._verdicts) >= MOST_TRIES:
            return None
        smaller = shapes.nearest({side: size}, problem) if size or side not in shapes.extents else problem
        if smaller == problem or any(smaller.shape[name] > problem.shape[name] for name in shapes.name_of):
            return None
        return case if self._status(case := Case(smaller, config)) is self._status(failure) else None

    def _cures_from_layer(self, shapes: Shapes, failure: Case) -> Iterator[tuple[str, object]]:
        """The sizes and parameters that make it right when they alone get back the value that passed."""
        (problem, config), layer = failure, self._layer.problem
        for name, value in self._layer.config.items():
            other = Case(problem, config.replace({name: value}))
            if self._is_legal(other) and self._status(other) is Status.OK:
                yield name, value
        for side, name in shapes.name_of.items():
            cured = next(shapes.steps(problem, side, layer.shape[side]), None)
            if not cured or cured.flops > QUICK_FLOPS or self._status(Case(cured, config)) is not Status.OK:
                continue
            # Other sizes may have grown to make room, and must not be what helped.
            control = shapes.changed(cured, {own: problem.shape[own] for own in shapes.sides[name]})
            if control and self._status(Case(control, config)) is not Status.OK:
                is_whole = all(name in other.shape for other in (problem, cured))
                yield name if is_whole else side, layer.shape[side]

    def _cures_seen(self, shapes: Shapes, failure: Case) -> Iterator[tuple[str, object]]:
        """The sizes that made it right while it was being shrunk."""
        for (other, config), verdict in self._verdicts.items():
            differences = [
                side for side in shapes.name_of if other.shape[side] != failure.problem.shape[side]
            ]
            if verdict.status is Status.OK and config == failure.config and len(differences) == 1:
                yield differences[0], other.shape[differences[0]]

    def _blame(self, shapes: Shapes, failure: Case, cures: dict[str, object]) -> str:
        sentences = ["This shape is awkward on purpose: it is the smallest found that fails."]
        values = {**failure.problem.shape, **failure.config}
        if cures:
            blamed = " and ".join(f"{name}={values[name]}" for name in cures)
            right = " or ".join(f"{name}={value}" for name, value in cures.items())
            sentences.append(f"Look at {blamed}: it is right with {right}.")
        settings = [name for name in cures if name not in (*shapes.extents, *failure.config)]
        conditions = " or ".join(f'"{name} == {cures[name]}"' for name in settings)
        fix = f"add {conditions} to `when`" if settings else "rule it out in `when`"
        return " ".join([*sentences, f"If the kernel is not meant for it, {fix}."])
