"""The prior: models of log time, and the configurations that have been good somewhere."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tuner.select import features
from tuner.select.trees import Floats, Trees
from tuner.timing.ceilings import Ceilings
from variants import Config, Problem, Variant
from variants.cards import Architecture
from variants.space import Space

TREE_PARTS = [part.name for part in fields(Trees)]
MISSING = -1.0  # for a feature that a variant lacks
CAUTION = 1.0  # standard deviations
UNTRIED = 0.25  # a variant with no trials counts as so much slower than the models say, and less with more
NEIGHBOUR = 1.1  # likewise a configuration that has been good nowhere: it may spill, for one
CLIMBED = 2  # the best guesses whose neighbours are guessed too
WORTH_CLIMBING = 1.5  # times the best variant's guess
OPENING = 24  # trials
HEDGE = 1.03  # each trial of a variant makes its next count as so much slower, since its errors go together


class Guess(NamedTuple):
    time_us: float
    variant: Variant
    config: Config


@dataclass(frozen=True)
class Prior:
    names: Sequence[str]  # of the features
    models: Sequence[Trees]
    corrections: Mapping[str, Trees]  # of what the models miss; by operation and variant, as in conv/naive
    good: Mapping[str, Sequence[Config]]

    def times_us(
        self,
        variant: Variant,
        problem: Problem,
        configs: Sequence[Config],
        arch: Architecture,
        ceilings: Ceilings,
    ) -> Floats:
        variant, problem = variant.underlying(problem)
        shared = features.of_problem(problem, ceilings)
        rows = [shared | features.of_kernel(variant, problem, config, arch, ceilings) for config in configs]
        doubt: float = UNTRIED / (1 + len(self.good.get(_key(variant), ()))) ** 0.5
        return self.times_of(variant, rows) * (1 + doubt)

    def knows(self, op: str) -> bool:
        return any(key.startswith(f"{op}/") for key in self.good)

    def times_of(self, variant: Variant, rows: Sequence[Mapping[str, float]]) -> Floats:
        """On the slow side where the models disagree."""
        x = matrix(rows, self.names)
        logs = np.array([model.predict(x) for model in self.models])
        correction = own.predict(x) if (own := self.corrections.get(_key(variant))) else 0
        ratios = np.exp(logs.mean(axis=0) + CAUTION * logs.std(axis=0) + correction)
        times: Floats = ratios * list(map(features.bound_us, rows))
        return times

    def guesses(
        self, spaces: Mapping[Variant, Space], problem: Problem, arch: Architecture, ceilings: Ceilings
    ) -> list[Guess]:
        """The fastest first. They stay within one step of what has been good, where the model has data."""

        def guessed(variant: Variant, configs: Iterable[Config]) -> list[Guess]:
            distinct = list(dict.fromkeys(configs))
            times = self.times_us(variant, problem, distinct, arch, ceilings).tolist() if distinct else []
            return sorted((Guess(us, variant, c) for us, c in zip(times, distinct, strict=True)), key=_time)

        known = {v: space for v, space in spaces.items() if v.is_built_in}
        starts = {v: guessed(v, self._starts(v.underlying(problem)[0], space)) for v, space in known.items()}
        fastest = min((found[0].time_us for found in starts.values() if found), default=0)
        every = []
        for variant, found in starts.items():
            best = [guess for guess in found[:CLIMBED] if guess.time_us <= WORTH_CLIMBING * fastest]
            seen = {guess.config for guess in found}
            nearby = (near for guess in best for near in known[variant].neighbours(guess.config))
            others = guessed(variant, (config for config in nearby if config not in seen))
            every += [*found, *(guess._replace(time_us=NEIGHBOUR * guess.time_us) for guess in others)]
        return sorted(every, key=_time)

    def _starts(self, variant: Variant, space: Space) -> list[Config]:
        """What was good for it or for its parent, with the first value wherever that gives none on offer."""
        tried = [self.good[key] for key in map(_key, features.lineage(variant)) if key in self.good]
        adapted = (
            Config(
                {
                    name: config[name] if config.get(name) in values else values[0]
                    for name, values in variant.params.items()
                }
            )
            for config in chain(*tried[:1])
        )
        return [
            *filter(space.allows, adapted),
            *[config for config in [space.default()] if config is not None],
        ]

    def save(self, path: Path) -> None:
        good = {name: list(map(dict, configs)) for name, configs in self.good.items()}
        parts: dict[str, Any] = {
            f"{name} {part}": [vars(model)[part] for model in models]
            for name, models in (("models", self.models), ("corrections", self.corrections.values()))
            for part in TREE_PARTS
        }
        np.savez_compressed(
            path, names=self.names, kernels=list(self.corrections), good=json.dumps(good), **parts
        )

    @staticmethod
    def load(path: Path) -> "Prior":
        with np.load(path) as arrays:
            good = {name: list(map(Config, found)) for name, found in json.loads(str(arrays["good"])).items()}
            models, corrections = (
                list(map(Trees, *(arrays[f"{name} {part}"] for part in TREE_PARTS)))
                for name in ("models", "corrections")
            )
            by_kernel = dict(zip(arrays["kernels"].tolist(), corrections, strict=True))
            return Prior(arrays["names"].tolist(), models, by_kernel, good)


def matrix(rows: Sequence[Mapping[str, float]], names: Sequence[str]) -> Floats:
    return np.array([[row.get(name, MISSING) for name in names] for row in rows], np.float32)


def opening_of(guesses: Sequence[Guess]) -> list[Guess]:
    """A sweep's first trials, over all variants."""
    taken, hedged = Counter[Variant](), []
    for guess in guesses:
        hedged.append(guess._replace(time_us=guess.time_us * HEDGE ** taken[guess.variant]))
        taken[guess.variant] += 1
    return sorted(hedged, key=_time)[:OPENING]


def _key(variant: Variant) -> str:
    return f"{variant.op}/{variant.name}"


def _time(guess: Guess) -> float:
    return guess.time_us
