"""The search, run over a space that is already measured."""

import time

from tuner.search.history import Outcome
from tuner.search.measured import MeasuredSpace
from tuner.search.search import Search
from tuner.search.storage import Storage
from variants.space import Config

POLL_S = 0.1


def replay(
    measured: MeasuredSpace,
    trials: int,
    seed: int = 0,
    sampler: str = "model",
    storage: Storage | str | None = None,
    pending: int = 1,
) -> list[Config]:
    """The configurations that this worker tried, in order. A time is looked up only when it is tried.

    `pending` of them are asked for before the oldest is answered, as when a sweep compiles ahead.
    """
    tried: list[Config] = []
    told = 0
    with Search(measured.space, name=measured.name, sampler=sampler, seed=seed, storage=storage) as search:
        while True:
            while len(tried) - told < pending and (config := search.ask(trials)) is not None:
                tried.append(config)
            if told < len(tried):
                search.tell(Outcome(tried[told], measured.times_us[tried[told]]))
                told += 1
            elif search.awaits_others():
                time.sleep(POLL_S)
            else:
                return tried
