"""Configurations, and the space of those that are legal."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

Value = int | float | str

LISTED_WHOLE = 500_000  # a space with more combinations than this is sampled
SAMPLE_SIZE = 10_000
SAMPLE_STEPS = 400_000


class Config(Mapping[str, Value]):
    """One value for each parameter. Immutable and hashable; prints as `A=1,B=2`."""

    def __init__(self, values: Mapping[str, Value] | Iterable[tuple[str, Value]] = ()) -> None:
        self._values = dict(values)
        self._hash = hash(frozenset(self._values.items()))

    def __getitem__(self, name: str) -> Value:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self._values == (other._values if isinstance(other, Config) else other)

    def __reduce__(self) -> tuple[type["Config"], tuple[dict[str, Value]]]:
        return Config, (self._values,)  # string hashes differ between processes

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self._values.items())

    def __repr__(self) -> str:
        return f"Config({self._values})"

    def replace(self, changes: Mapping[str, Value]) -> "Config":
        return Config({**self._values, **changes})


@dataclass(frozen=True)
class Rule:
    """A condition on the parameters that it names. It is asked as soon as they all have values."""

    names: frozenset[str]
    holds: Callable[[Mapping[str, Value]], bool]


@dataclass(frozen=True, eq=False)
class Space:
    """Every combination of the parameters' values that all the rules allow."""

    params: Mapping[str, Sequence[Value]]
    rules: Sequence[Rule] = ()
    listed: Sequence[Config] | None = None

    @staticmethod
    def of(params: Mapping[str, Sequence[Value]], configs: Iterable[Config]) -> "Space":
        """Returns the space of exactly these configurations."""
        members = dict.fromkeys(configs)
        return Space(params, [Rule(frozenset(params), lambda c: Config(c) in members)], list(members))

    @property
    def is_sampled(self) -> bool:
        """Whether `candidates` is only a sample, because the space is too large to list."""
        return self.listed is None and math.prod(map(len, self.params.values())) > LISTED_WHOLE

    def allows(self, config: Config) -> bool:
        return (
            config.keys() == self.params.keys()
            and all(value in self.params[name] for name, value in config.items())
            and all(rule.holds(config) for rule in self.rules)
        )

    @cached_property
    def candidates(self) -> Sequence[Config]:
        """All legal configurations, those with earlier values first. A large space gives a fixed sample."""
        if self.listed is not None:
            return self.listed
        if not self.is_sampled:
            return list(self._walk({}, iter))
        return self._sample()

    def neighbours(self, config: Config) -> Iterator[Config]:
        """Yields the legal configurations that differ from this one in a single parameter."""
        for name, values in self.params.items():
            changed = (config.replace({name: value}) for value in values if value != config[name])
            yield from filter(self.allows, changed)

    def default(self) -> Config | None:
        """Returns every parameter's first value or, where that is illegal, the next legal configuration."""
        first = Config({name: values[0] for name, values in self.params.items()})
        if self.allows(first):
            return first
        can_walk = self.listed is None and not self.is_sampled
        return next(self._walk({}, iter) if can_walk else iter(self.candidates), None)

    @cached_property
    def _rules_by_depth(self) -> list[list[Rule]]:
        depth_of = {name: depth for depth, name in enumerate(self.params, start=1)}
        by_depth: list[list[Rule]] = [[] for _ in range(len(self.params) + 1)]
        for rule in self.rules:
            by_depth[max(map(depth_of.__getitem__, rule.names), default=0)].append(rule)
        return by_depth

    def _walk(
        self, chosen: dict[str, Value], order: Callable[[Sequence[Value]], Iterable[Value]]
    ) -> Iterator[Config]:
        """Yields configurations depth first, and leaves a branch as soon as a rule fails."""
        if not all(rule.holds(chosen) for rule in self._rules_by_depth[len(chosen)]):
            return
        if len(chosen) == len(self.params):
            yield Config(chosen)
            return
        name = next(itertools.islice(self.params, len(chosen), None))
        for value in order(self.params[name]):
            yield from self._walk({**chosen, name: value}, order)

    def _sample(self) -> list[Config]:
        """Takes short random walks, so that even a space with few legal points yields some in good time."""
        generator = random.Random(0)
        steps = 0

        def shuffled(values: Sequence[Value]) -> Iterator[Value]:
            nonlocal steps
            for value in generator.sample(values, min(len(values), 64)):
                if steps >= give_up_at:
                    return
                steps += 1
                yield value

        found: dict[Config, None] = {}
        for _ in range(SAMPLE_SIZE):
            give_up_at = min(steps + 1000, SAMPLE_STEPS)
            found.update(dict.fromkeys(itertools.islice(self._walk({}, shuffled), 1)))
        return list(found)
