"""Compiling ahead without choosing ahead.

A configuration that is chosen before it is compiled knows nothing of the trials that finish meanwhile. So
more are compiled than will be measured, and each trial is chosen late, among those that are ready.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.search.search import Search
from variants.space import Config

LEAST_PENDING = 6  # with fewer under way, choosing early loses little
# Until so many trials, so many configurations are compiled for each. The first are random in any case.
COMPILED_FOR_EACH = ((6, 1), (50, 3), (100, 2))


@dataclass(frozen=True)
class Step:
    config: Config
    is_trial: bool  # otherwise it is only to be compiled
    is_compiled: bool = False


class Lookahead:
    """Tell the search each trial's outcome, and `compiled` the end of each other step.

    `pending` is this search's share of the steps under way. Unless the card may wait for compilers, there is
    only as much choice as they make while it is busy.
    """

    def __init__(self, search: Search, pending: int, card_may_wait: bool = True) -> None:
        self._search, self.pending, self._card_may_wait = search, pending, card_may_wait
        self._compiling: list[Config] = []
        self._ready: list[Config] = []
        self._doubtful: set[Config] = set()
        self._credit = 0  # compilations since the last trial

    @property
    def is_on(self) -> bool:
        return self.pending >= LEAST_PENDING and self._search.can_choose_late

    def step(self, budget: int, is_card_busy: bool = False) -> Step | None:
        """None if there is nothing to start until another step has ended."""
        if not self.is_on or self._search.has_first:
            return self._trial(budget)
        if (spent := self._search.spent) >= budget:
            return None
        if not (needed := next((count for until, count in COMPILED_FOR_EACH if spent < until), 0)):
            return self._trial(budget)
        may_try = self._ready and not is_card_busy
        if may_try and (self._credit >= needed or not self._card_may_wait):
            self._credit = max(0, self._credit - needed)
            return self._trial(budget, self._ready)
        is_far_ahead = self._credit + len(self._compiling) >= self.pending + needed
        if not is_far_ahead and (config := self._search.suggest(self._compiling, self._ready)) is not None:
            self._compiling.append(config)
            return Step(config, is_trial=False)
        return self._trial(budget, self._ready) if may_try else None

    def compiled(self, config: Config, is_sound: bool = True) -> None:
        """One that is not sound is tried only while nothing else is ready."""
        self._doubtful |= set() if is_sound else {config}
        self._compiling.remove(config)
        if not self._search.has_tried(config):
            self._ready.append(config)
            self._credit += 1

    def _trial(self, budget: int, among: Sequence[Config] = ()) -> Step | None:
        sound = [config for config in among if config not in self._doubtful]
        if (config := self._search.ask(budget, sound or among)) is None:
            return None
        if is_compiled := config in self._ready:
            self._ready.remove(config)
        return Step(config, is_trial=True, is_compiled=is_compiled)
