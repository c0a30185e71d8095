"""Finds each layer's kernel: a shortlist, its winner's neighbours, and sweeps where most can be gained."""

import math
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import suppress
from functools import cache
from itertools import islice, takewhile
from typing import Any

from experiments.models import PYTORCH, ModelLayer, stored_layers
from experiments.recorded import recorded
from experiments.winners import Choice, applicable_variants, known_winners, variant_choice
from kernellab.pytorch.choosing import jobs
from kernellab.pytorch.choosing.contest import Contest
from kernellab.pytorch.choosing.shortlist import neighbours, shortlist
from kernellab.pytorch.graph.layers import Layer
from tuner import Plan
from tuner.compile import Binary
from tuner.devices.cuda import borrowed
from tuner.devices.emulator import Emulator
from tuner.jobs import blaming_the_kernel
from tuner.results.freshness import kernel_fields
from tuner.results.kinds import Kernel
from tuner.sweep.recorder import Recorder
from tuner.sweep.schedule import run_sweep
from tuner.sweep.trials import LiveTrials
from tuner.verdict import Rejected
from variants import UserError, render

FIRST_GUESSES = 2  # for each layer, whatever the budget
CLIMBING_S = 25.0  # by default
SHORTEST_SWEEP_S = 2.0
LAUNCH_US = 1.5  # no kernel takes less


class Tuning:
    def __init__(self, layers: Sequence[Layer], recorder: Recorder) -> None:
        self._judge, self._recorder, self._start = recorder.judge, recorder, time.monotonic()
        self._layers, self._counts, self._seconds = layers, Counter(layers), 0.0
        self._own = recorder.store.read()
        self._stored = stored_layers([*recorded("model"), *self._own], self._judge.name)
        self._contests: dict[Layer, Contest] = {}

    def run(self, seconds: float | None, storage: str | None) -> dict[Layer, Binary]:
        """Returns the validated winners. A layer that has had such a budget before is only timed again."""
        if self._judge.card and self._layers:
            self._judge.submit(self._on_device, jobs.set_up)
        self._compile_and_time(self._first_choices, self._counts)
        self._seconds = CLIMBING_S if seconds is None else seconds
        untuned = [x for x in self._contests if self._judge.card and self._stored_seconds(x) < self._seconds]
        # Only sweeps are shared through a storage, so with one they get the larger part of a long budget.
        self._climb(untuned, self._start + min(self._seconds, CLIMBING_S if storage else math.inf))
        if swept := self._sweep(untuned, self._start + (seconds or 0), storage):
            self._own = self._recorder.store.read()
            self._compile_and_time(self._swept_winners, swept)
        for contest in self._contests.values():
            contest.validate()
            for fault in contest.faults:
                warnings.warn(f"kernellab passes over a kernel: {fault}.", stacklevel=1)
        return {layer: contest.winner.binary for layer, contest in self._contests.items() if contest.winner}

    def rows(self) -> Iterator[ModelLayer]:
        for layer in self._layers:
            contest, problem = self._contests[layer], layer.problem
            choice = next((entry.choice for entry in contest.entries), None)
            variant, config = (choice.variant.name, dict(choice.config)) if choice else ("", {})
            yield ModelLayer(
                name=layer.name,
                layer=problem.layer,
                batch=problem.batch,
                precision=problem.precision.name,
                kernel=variant if contest.winner else PYTORCH,
                variant=variant,
                config=config,
                before_us=contest.pytorch_us,
                after_us=contest.time_us,
                seconds=max(self._seconds, self._stored_seconds(layer)),
                activation=layer.activation.generated,
            )

    def kernels(self) -> list[Kernel]:
        """Returns the fields that identify each kernel that the model runs."""
        chosen = ((layer, each.winner.choice) for layer, each in self._contests.items() if each.winner)
        kernels = [(c.variant, layer.problem, c.config, self._judge.arch) for layer, c in chosen]
        if self._judge.card:  # their keys need the plain sources, which are compiled here on all cores
            wait([self._judge.submit(self._judge.compile, render(*kernel)) for kernel in kernels])
        return [kernel_fields(*kernel) for kernel in kernels]

    def _on_device(self, job: Callable[..., Any], *args: Any) -> Any:
        if not (card := self._judge.card):
            return job(Emulator(), *args)
        if not card.is_exclusive:
            return self._judge.on_gpu(job, *args)
        with card.reserved(), borrowed(card) as gpu, blaming_the_kernel():  # no worker can open it
            return job(gpu, *args)

    def _stored_seconds(self, layer: Layer) -> float:
        stored = self._stored.get(layer.problem)
        return stored.seconds if stored and stored.choice(self._judge.arch) else 0

    def _first_choices(self, layer: Layer) -> list[Choice]:
        if (stored := self._stored.get(layer.problem)) and (choice := stored.choice(self._judge.arch)):
            return [choice, *self._swept_winners(layer)]
        return list(islice(self._shortlist(layer), FIRST_GUESSES if self._judge.card else 1))

    def _shortlist(self, layer: Layer) -> Iterator[Choice]:
        return shortlist(layer.problem, self._judge.name, self._judge.arch, self._own)

    def _swept_winners(self, layer: Layer) -> list[Choice]:
        problem, arch = layer.problem, self._judge.arch
        trials = [r for r in self._own if r.kind in ("trial", "final") and r.time_us and r.is_about(problem)]
        swept = {record.variant for record in trials}
        variants = (variant for variant in applicable_variants(problem, arch) if variant.name in swept)
        return [variant_choice(variant, problem, arch, trials) for variant in variants]

    def _climb(self, layers: list[Layer], deadline: float) -> None:
        """In each turn a layer gets the rest of its shortlist or, after that, a leader's neighbours."""
        listed = cache(lambda layer: list(self._shortlist(layer)))

        def untried(layer: Layer) -> list[Choice]:
            contest = self._contests[layer]
            nearby = (neighbours(leader, layer.problem, self._judge.arch) for leader in contest.leaders())
            for found in (listed(layer), *nearby):
                if new := [c for c in found if (c.variant, c.config) not in contest.tried]:
                    return new
            return []

        while layers and time.monotonic() < deadline:
            layers.sort(key=lambda layer: -self._contests[layer].total_us)
            layers = self._compile_and_time(untried, layers, deadline)

    def _sweep(self, layers: list[Layer], deadline: float, storage: str | None) -> list[Layer]:
        """Each gets a share of the time that is its share of what lies above the floors."""
        has_time = deadline - time.monotonic() >= SHORTEST_SWEEP_S
        if not (has_time and layers and (ceilings := self._recorder.ceilings)):
            return []
        gains = {
            layer: contest.total_us - contest.count * max(LAUNCH_US, ceilings.floor_us(layer.problem))
            for layer in layers
            if (contest := self._contests[layer]).leaders()
        }
        waiting, swept = sorted((x for x in gains if gains[x] > 0), key=gains.__getitem__), []
        while waiting and (left := deadline - time.monotonic()) >= SHORTEST_SWEEP_S:
            share = gains[waiting[-1]] / sum(gains[layer] for layer in waiting)
            swept.append(layer := waiting.pop())
            variants = [leader.variant for leader in self._contests[layer].leaders()]
            first = {v: known_winners(v, layer.problem, self._judge.arch, self._own) for v in variants}
            plan = Plan(seconds=max(SHORTEST_SWEEP_S, share * left), storage=storage)
            run_sweep(variants, LiveTrials(self._recorder, layer.problem), plan, first, lambda _: None)
        return swept

    def _compile_and_time(
        self, choices: Callable[[Layer], list[Choice]], layers: Iterable[Layer], deadline: float = math.inf
    ) -> list[Layer]:
        """Times one layer's kernels while those of the next are compiled. Returns the layers that had any."""
        builds = {}
        for layer in takewhile(lambda _: time.monotonic() < deadline, layers):
            distinct = {(choice.variant, choice.config): choice for choice in choices(layer)}.values()
            builds[layer] = [(c, self._judge.submit(self._built, layer, c, deadline)) for c in distinct]
        for layer, pending in builds.items():
            if layer not in self._contests:
                self._contests[layer] = self._new_contest(layer)
            if rivals := [(choice, binary) for choice, build in pending if (binary := build.result())]:
                self._contests[layer].enter(rivals)
            self._contests[layer].tried |= {(choice.variant, choice.config) for choice, _ in pending}
        return [layer for layer, pending in builds.items() if pending]

    def _new_contest(self, layer: Layer) -> Contest:
        stored = self._stored.get(layer.problem)
        if not (pytorch_us := stored.before_us if stored else None) and self._judge.card:
            pytorch_us = self._on_device(jobs.time_pytorch, layer)
        return Contest(layer, self._counts[layer], self._on_device, pytorch_us)

    def _built(self, layer: Layer, choice: Choice, deadline: float) -> Binary | None:
        try:
            source = layer.source(choice.variant, choice.config, self._judge.arch)
        except UserError:  # a tensor map cannot describe its tiles, say
            return None
        with suppress(Rejected):  # it needs too many registers, say
            return self._judge.compile(source) if time.monotonic() < deadline else None
        return None
