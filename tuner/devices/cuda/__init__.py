"""A GPU through CuPy. Only `card` can be imported where CuPy is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from variants import UserError

if TYPE_CHECKING:
    from tuner.devices.cuda.card import Card
    from tuner.devices.cuda.device import Gpu


def open_gpu(card: "Card") -> "Gpu":
    """Imports CuPy and makes a context, which lasts as long as this process."""
    from tuner.devices.cuda.device import Gpu

    try:
        return Gpu(card)
    except RuntimeError as error:
        mode = " It allows one process at a time." if card.is_exclusive else ""
        raise UserError(f"The {card.name} cannot be used now ({error}).{mode} See nvidia-smi.") from None


@contextmanager
def borrowed(card: "Card") -> Iterator["Gpu"]:
    """Opens the card in a user's process, and puts CuPy's current device and stream back afterwards."""
    import cupy

    def outside_the_pool(nbytes: int) -> object:  # what the pool keeps would be out of PyTorch's reach
        return cupy.cuda.MemoryPointer(cupy.cuda.Memory(nbytes), 0)

    with cupy.cuda.Device(card.index), cupy.cuda.using_allocator(outside_the_pool):
        stream = cupy.cuda.get_current_stream()
        try:
            yield open_gpu(card)
        finally:
            stream.use()
