"""The search, run over a space that is already measured."""

import time
from collections import deque
from collections.abc import Callable

from tuner.search.history import Outcome
from tuner.search.lookahead import Lookahead, Step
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
    compiled: Callable[[Config], None] = lambda _: None,
    early: bool = False,
) -> list[Config]:
    """The configurations that this worker tried, in order. A time is looked up only when it is tried.

    As in a sweep, `pending` configurations are being compiled at any time, and the oldest ends first. A
    trial of one that is compiled already ends at once. `compiled` is given each that was compiled.
    With `early`, every configuration is chosen before it is compiled.
    """
    tried: list[Config] = []
    under_way: deque[Step] = deque()
    with Search(measured.space, name=measured.name, sampler=sampler, seed=seed, storage=storage) as search:
        lookahead = Lookahead(search, 1 if early else pending)
        while True:
            step = lookahead.step(trials) if len(under_way) < pending else None
            if step and not step.is_compiled:
                under_way.append(step)
                compiled(step.config)
            elif step := step or (under_way.popleft() if under_way else None):
                if step.is_trial:
                    tried.append(step.config)
                    search.tell(Outcome(step.config, measured.times_us[step.config]))
                else:
                    lookahead.compiled(step.config)
            elif search.awaits_others():
                time.sleep(POLL_S)
            else:
                return tried
