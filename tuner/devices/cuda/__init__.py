"""A GPU through CuPy. Only `card` can be imported where CuPy is not installed."""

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
        mode = " It allows one process at a time." * card.is_exclusive
        raise UserError(f"The {card.name} cannot be used now ({error}).{mode} See nvidia-smi.") from None
