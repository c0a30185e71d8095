"""What a search knows so far."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from variants.space import Config


@dataclass(frozen=True)
class Outcome:
    """One finished trial. Without a time it failed or was not timed, and spends budget all the same."""

    config: Config
    time_us: float | None
    details: Mapping[str, Any] = field(default_factory=dict)  # any JSON; the search only carries it


@dataclass
class History:
    """Every worker's configurations: those finished, and those being measured now."""

    finished: dict[Config, Outcome] = field(default_factory=dict)
    pending: list[Config] = field(default_factory=list)

    def __contains__(self, config: Config) -> bool:
        return config in self.finished or config in self.pending

    def __len__(self) -> int:
        return len(self.finished) + len(self.pending)
