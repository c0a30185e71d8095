"""Finds each layer's kernel: a shortlist, its winner's neighbours, and sweeps where most can be gained."""

import math
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from itertools import islice, takewhile
from typing import Any

from experiments.models import PYTORCH, ModelLayer, stored_layers
from experiments.recorded import recorded
from experiments.winners import Choice, applicable_variants, known_winners, variant_choice
from kernellab.pytorch.contest import Contest
from kernellab.pytorch.layers import Layer
from kernellab.pytorch.overlap import with_overlap
from kernellab.pytorch.shortlist import neighbours, shortlist
from tuner import Judge, Plan
from tuner.compile import Binary
from tuner.results.freshness import kernel_fields
from tuner.results.kinds import Kernel
from tuner.sweep.recorder import Recorder
from tuner.sweep.schedule import run_sweep
from tuner.sweep.trials import LiveTrials
from tuner.verdict import Rejected
from variants import Problem, UserError, render

FIRST_GUESSES = 2  # for each layer, whatever the budget
CLIMBING_S = 25.0  # by default
SHORTEST_SWEEP_S = 2.0
LAUNCH_US = 1.5  # no kernel takes less


def reserved(judge: Judge) -> AbstractContextManager[None]:
    return judge.card.reserved() if judge.card else nullcontext()


class Tuning:
    def __init__(self, layers: Sequence[Layer], device: Any, recorder: Recorder) -> None:
        self._judge, self._recorder, self._start = recorder.judge, recorder, time.monotonic()
        self._layers, self._device = layers, device
        self._own = recorder.store.read()
        self._stored, self._seconds = stored_layers([*recorded("model"), *self._own], self._judge.name), 0.0
        self.contests: dict[Problem, Contest] = {}

    def run(self, seconds: float | None, storage: str | None) -> None:
        """A layer that has been tuned with such a budget is not tuned again."""
        self._hold(self._first_choices, dict.fromkeys(layer.problem for layer in self._layers))
        self._seconds = CLIMBING_S if seconds is None else seconds
        untuned = [p for p in self.contests if self._judge.card and self._stored_seconds(p) < self._seconds]
        # Only sweeps are shared through a storage, so with one they get the larger part of a long budget.
        self._climb(untuned, self._start + min(self._seconds, CLIMBING_S if storage else math.inf))
        if swept := self._sweep(untuned, self._start + (seconds or 0), storage):
            self._own = self._recorder.store.read()
            self._hold(self._swept_winners, swept)
        for fault in (fault for contest in self.contests.values() for fault in contest.faults):
            warnings.warn(f"kernellab passes over a kernel: {fault}.", stacklevel=4)

    def rows(self) -> Iterator[ModelLayer]:
        for layer in self._layers:
            contest = self.contests[problem := layer.problem]
            choice = contest.best_of_ours and contest.best_of_ours.choice
            variant, config = (choice.variant.name, dict(choice.config)) if choice else ("", {})
            yield ModelLayer(
                name=layer.name,
                layer=problem.layer,
                batch=problem.batch,
                precision=problem.precision.name,
                kernel=variant if layer.kernel else PYTORCH,
                variant=variant,
                config=config,
                before_us=contest.pytorch_us,
                after_us=contest.best.time_us,
                seconds=max(self._seconds, self._stored_seconds(problem)),
            )

    def kernels(self) -> list[Kernel]:
        """Returns the fields that identify each kernel that the model runs."""
        arch, running = self._judge.arch, {layer.problem for layer in self._layers if layer.kernel}
        best = [
            (p, c.best_of_ours.choice) for p, c in self.contests.items() if p in running and c.best_of_ours
        ]
        return [kernel_fields(choice.variant, p, choice.config, arch) for p, choice in best if choice]

    def _stored_seconds(self, problem: Problem) -> float:
        stored = self._stored.get(problem)
        return stored.seconds if stored and stored.choice(self._judge.arch) else 0

    def _first_choices(self, problem: Problem) -> list[Choice]:
        judge = self._judge
        if (stored := self._stored.get(problem)) and (choice := stored.choice(judge.arch)):
            return [choice, *self._swept_winners(problem)]
        return list(islice(self._shortlist(problem), FIRST_GUESSES if judge.card else 1))

    def _shortlist(self, problem: Problem) -> Iterator[Choice]:
        return shortlist(problem, self._judge.name, self._judge.arch, self._own)

    def _swept_winners(self, problem: Problem) -> list[Choice]:
        trials = [r for r in self._own if r.kind in ("trial", "final") and r.time_us and r.is_about(problem)]
        swept = {record.variant for record in trials}
        variants = (v for v in applicable_variants(problem, self._judge.arch) if v.name in swept)
        return [variant_choice(variant, problem, self._judge.arch, trials) for variant in variants]

    def _climb(self, problems: list[Problem], deadline: float) -> None:
        """In each turn a layer gets the rest of its shortlist or, after that, a leader's neighbours."""
        listed = cache(lambda problem: list(self._shortlist(problem)))

        def untried(problem: Problem) -> list[Choice]:
            contest = self.contests[problem]
            nearby = (neighbours(leader, problem, self._judge.arch) for leader in contest.leaders())
            for found in (listed(problem), *nearby):
                if new := [c for c in found if (c.variant, c.config) not in contest.tried]:
                    return new
            return []

        while problems and time.monotonic() < deadline:
            problems.sort(key=lambda problem: -self.contests[problem].total_us)
            problems = self._hold(untried, problems, deadline)

    def _sweep(self, problems: list[Problem], deadline: float, storage: str | None) -> list[Problem]:
        """Each gets a share of the time that is its share of what lies above the floors."""
        if (
            deadline - time.monotonic() < SHORTEST_SWEEP_S
            or not problems
            or not (ceilings := self._recorder.ceilings)
        ):
            return []
        gains = {
            problem: contest.total_us - len(contest.layers) * max(LAUNCH_US, ceilings.floor_us(problem))
            for problem in problems
            if (contest := self.contests[problem]).leaders()
        }
        waiting, swept = sorted((p for p in gains if gains[p] > 0), key=gains.__getitem__), []
        while waiting and (left := deadline - time.monotonic()) >= SHORTEST_SWEEP_S:
            share = gains[waiting[-1]] / sum(gains[problem] for problem in waiting)
            swept.append(problem := waiting.pop())
            variants = [leader.variant for leader in self.contests[problem].leaders()]
            first = {v: known_winners(v, problem, self._judge.arch, self._own) for v in variants}
            plan = Plan(seconds=max(SHORTEST_SWEEP_S, share * left), storage=storage)
            run_sweep(variants, LiveTrials(self._recorder, problem), plan, first, lambda _: None)
        return swept

    def _hold(
        self,
        choices: Callable[[Problem], list[Choice]],
        problems: Iterable[Problem],
        deadline: float = math.inf,
    ) -> list[Problem]:
        """Times one problem's kernels while those of the next are compiled. Returns those that had any."""
        builds = {}
        for problem in takewhile(lambda _: time.monotonic() < deadline, problems):
            distinct = {(choice.variant, choice.config): choice for choice in choices(problem)}
            builds[problem] = {
                self._judge.submit(self._built, problem, c, deadline): c for c in distinct.values()
            }
        waiting = deque(builds)
        while waiting:
            wait(builds[waiting[0]])
            with reserved(self._judge):  # once for all that are ready, since others may be queueing for it
                while waiting and all(build.done() for build in builds[waiting[0]]):
                    ready = waiting.popleft()
                    self._enter(ready, builds[ready])
        return [problem for problem, pending in builds.items() if pending]

    def _enter(self, problem: Problem, builds: dict[Future[Binary | None], Choice]) -> None:
        if problem not in self.contests:
            layers = [each for each in self._layers if each.problem == problem]
            stored = self._stored.get(problem)
            self.contests[problem] = Contest(layers, self._device, stored.before_us if stored else None)
        contest = self.contests[problem]
        if rivals := [(choice, binary) for build, choice in builds.items() if (binary := build.result())]:
            contest.enter(rivals)
        contest.tried |= {(choice.variant, choice.config) for choice in builds.values()}

    def _built(self, problem: Problem, choice: Choice, deadline: float) -> Binary | None:
        if time.monotonic() < deadline:
            with suppress(Rejected, UserError):  # it needs too many registers, say
                return self._judge.compile(
                    with_overlap(render(choice.variant, problem, choice.config, self._judge.arch))
                )
        return None
