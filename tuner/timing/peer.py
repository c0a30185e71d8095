"""What a vendor's library must offer to be timed beside our kernels."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

from tuner.devices.program import Buffers
from tuner.verdict import Status, Verdict
from variants import Problem

if TYPE_CHECKING:
    from tuner.devices.cuda.device import Gpu

# What a library raises when it cannot be loaded, cannot use the driver, or runs out of memory.
PEER_ERRORS = (AssertionError, ImportError, MemoryError, OSError, RuntimeError)


def dropped(cause: object) -> Verdict:
    """A peer that fails never costs the kernels their times."""
    first_line = str(cause).strip().partition("\n")[0]
    return Verdict(Status.INVALID, first_line[:200] or type(cause).__name__)


class PeerRun(Protocol):
    description: str  # versions and settings

    def capture(
        self, copies: Sequence[Buffers], runs: int
    ) -> tuple[Callable[[], None], Callable[[], Buffers]]:
        """Captures `runs` runs, over the copies in turn. Returns the replay, and a way to get its outputs."""


class Peer(Protocol):
    """It is sent to the worker, so it holds nothing but its settings."""

    @property
    def name(self) -> str: ...

    @property
    def module(self) -> str:
        """The library's name, for importing it ahead."""

    def prepare(self, gpu: "Gpu", problem: Problem) -> PeerRun: ...
