"""Decides when calls that run on PyTorch come often enough to be worth optimizing."""

from collections import deque

RECENT_CALLS, ENOUGH = 32, 8  # so an epoch's short last batch never waits for a compiler
MOST_SHAPES = 8


class Recurring:
    def __init__(self) -> None:
        self._recent: deque[object] = deque(maxlen=RECENT_CALLS)

    def note_served(self) -> None:
        self._recent.append(None)

    def is_due(self, form: object) -> bool:
        """Notes a call that could not be served, and says whether enough of the recent ones were like it."""
        self._recent.append(form)
        if is_due := list(self._recent).count(form) >= ENOUGH:
            self._recent.clear()
        return is_due
