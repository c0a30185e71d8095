"""Ask for a configuration, measure it, tell the outcome."""

from collections import deque
from collections.abc import Iterable
from typing import Self

from tuner.search.history import Outcome
from tuner.search.ledger import Ledger
from tuner.search.model import ModelSampler
from tuner.search.samplers import ExhaustiveSampler, LegalSampler, RandomSampler, TpeSampler
from tuner.search.storage import Storage, open_storage
from variants.errors import UserError, suggestion
from variants.space import Config, Space

SAMPLER_TYPES: dict[str, type[LegalSampler]] = {
    "model": ModelSampler,
    "tpe": TpeSampler,
    "random": RandomSampler,
    "exhaustive": ExhaustiveSampler,
}
SAMPLERS = tuple(SAMPLER_TYPES)


class Search:
    """One worker's part in the search of one space. Call it from one thread.

    Workers that give the same storage, name and parameters share a study. `known` holds outcomes from
    earlier runs, and `first` the configurations to try before the sampler has its say.
    """

    def __init__(
        self,
        space: Space,
        *,
        name: str = "search",
        sampler: str = "model",
        seed: int = 0,
        storage: Storage | str | None = None,
        known: Iterable[Outcome] = (),
        first: Iterable[Config] = (),
    ) -> None:
        if sampler not in SAMPLERS:
            raise UserError(f"There is no sampler named {sampler!r}. {suggestion(sampler, SAMPLERS)}")
        opened = storage if isinstance(storage, Storage) else open_storage(storage)
        self._sampler = SAMPLER_TYPES[sampler](space, seed)
        self._first = deque(filter(space.allows, first))
        self._ledger = Ledger(opened, name, space)
        for outcome in known:
            if space.allows(outcome.config):
                self._ledger.record(outcome)

    def ask(self, budget: int) -> Config | None:
        """A legal configuration that no worker has tried or claimed. Many may be asked before any is told.

        None when all workers' finished and claimed trials reach the budget, or the space is used up.
        """
        self._ledger.refresh()
        while len(self._ledger.history) < budget:
            if (config := self._next()) is None:
                break
            won = self._ledger.claim(config, budget)
            self._sampler.after_claim(won)
            if won:
                return config
        return None

    def tell(self, outcome: Outcome) -> None:
        self._ledger.record(outcome)

    def outcomes(self) -> list[Outcome]:
        """All that is finished, by any worker."""
        self._ledger.refresh()
        return list(self._ledger.history.finished.values())

    def awaits_others(self) -> bool:
        """Whether other workers held claims at the last `ask`. If so, ask again later: they may die."""
        return self._ledger.others_hold_claims()

    def close(self) -> None:
        """Give back the configurations that were asked for and never told."""
        self._ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _next(self) -> Config | None:
        history = self._ledger.history
        for config in self._ledger.orphans:
            if config not in history:
                return config
        while self._first and self._first[0] in history:
            self._first.popleft()
        return self._first[0] if self._first else self._sampler.propose(history)
