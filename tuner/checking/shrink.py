"""From a failure on a drawn shape to the smallest shape that still fails, and the sizes that matter."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from tuner.checking.cases import QUICK_FLOPS, Case, shapes_for
from tuner.checking.shapes import Shapes
from tuner.verdict import Status, Verdict
from variants import Problem, Variant
from variants.cards import Architecture
from variants.space import Value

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
        self._verdicts[failure], layer = verdict, self._layer.problem
        if (
            self._is_legal(usual := Case(failure.problem, self._layer.config))
            and self._status(usual) is verdict.status
        ):
            failure = usual
        shapes = shapes_for(self._variant, self._layer.problem, self._arch, failure.config)
        retyped = shapes.changed(self._layer.problem, shapes.sizes(failure.problem))
        if retyped and self._status(Case(retyped, failure.config)) is verdict.status:
            failure = Case(retyped, failure.config)
        smallest = self._smallest(shapes, failure)
        # In one case alone a size may help by chance, as when it makes a tile divide the output.
        cures = {
            name: value
            for name, value in {**shapes.sizes(layer), **self._layer.config}.items()
            if all(self._is_cured(shapes, case, name, value) for case in (smallest, failure))
        }
        if retyped and self._is_right(Case(retyped, failure.config)):
            cures |= dict(sorted(_form(layer).items() - _form(failure.problem).items()))
        cures = cures or dict(self._smaller_cures(shapes, smallest))
        found = self._verdicts[smallest]
        return smallest, replace(found, message=f"{found.message}\n{self._blame(shapes, smallest, cures)}")

    def _is_legal(self, case: Case) -> bool:
        return not self._variant.why_not(case.problem, self._arch, case.config)

    def _is_right(self, case: Case) -> bool:
        return self._is_legal(case) and self._status(case) is Status.OK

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

    def _is_cured(self, shapes: Shapes, failure: Case, name: str, value: Value) -> bool:
        """Whether it is right once this size or parameter alone has the value."""
        problem, config = failure
        if name in config:
            return self._is_right(Case(problem, config.replace({name: value})))
        cured = next(shapes.steps(problem, name, int(value)), None)
        if not cured or cured.cost > QUICK_FLOPS or not self._is_right(Case(cured, config)):
            return False
        # Other sizes may have grown to make room, and must not be what helped.
        control = shapes.changed(
            cured, {side: problem.shape[side] for side in shapes.sides[shapes.name_of[name]]}
        )
        return control is not None and not self._is_right(Case(control, config))

    def _smaller_cures(self, shapes: Shapes, failure: Case) -> Iterator[tuple[str, Value]]:
        for side, size in shapes.sizes(failure.problem).items():
            smaller = (
                other
                for value in reversed(range(size))
                for other in shapes.steps(failure.problem, side, value)
            )
            if (other := next(smaller, None)) and self._is_right(Case(other, failure.config)):
                yield side, other.shape[side]

    def _blame(self, shapes: Shapes, failure: Case, cures: dict[str, Value]) -> str:
        sentences = ["This shape is awkward on purpose: it is the smallest found that fails."]
        values = {**failure.problem.shape, **failure.config, **_form(failure.problem)}
        # K, rather than K_H and K_W
        cures = {whole if (whole := shapes.name_of.get(n, n)) in values else n: v for n, v in cures.items()}
        if cures:
            blamed = " and ".join(f"{name}={values[name]}" for name in cures)
            right = " or ".join(f"{name}={value}" for name, value in cures.items())
            sentences.append(f"Look at {blamed}: it is right with {right}.")
        layer = self._layer.problem.shape
        settings = [n for n in cures if n not in shapes.extents and layer.get(n, values[n]) != values[n]]
        conditions = " or ".join(f'"{name} == {layer[name]}"' for name in settings)
        fix = f"add {conditions} to `when`" if settings else "rule it out in `when`"
        return " ".join([*sentences, f"If the kernel is not meant for it, {fix}."])


def _form(problem: Problem) -> dict[str, str]:
    return {"DTYPE": problem.dtype, "LAYOUT": problem.layout}
