"""What a call costs in joules, by the card's own counter. No clock or power limit is changed."""

import time
from typing import TYPE_CHECKING
from uuid import UUID

from tuner.timing.graphs import Replay

if TYPE_CHECKING:
    from tuner.devices.cuda.device import Gpu

SECONDS, PATIENCE_S = 0.3, 1.0  # of measuring, and of waiting for the counter to move
BURST_US = 5000  # queued before each reading, so that the card is busy while NVML answers


def joules(gpu: "Gpu", replay: Replay) -> float | None:
    """Returns the whole card's energy for one run among many. It is None on a card with no counter."""
    import pynvml

    launch_us = replay.timing().time_us * replay.runs
    launches = max(1, round(BURST_US / launch_us))

    def at_next_step(not_before: float) -> tuple[float, int]:
        """The counter moves only every 20 to 100 ms, so a span begins and ends where it does."""
        before = None
        while time.perf_counter() < not_before + PATIENCE_S + 2e-6 * launch_us:
            for _ in range(launches):
                replay.launch()
            now, millijoules = time.perf_counter(), pynvml.nvmlDeviceGetTotalEnergyConsumption(card)
            gpu.synchronize()
            if before not in (None, millijoules) and now >= not_before:
                return now, millijoules
            before = millijoules
        raise TimeoutError

    try:
        pynvml.nvmlInit()
        card = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{UUID(gpu.card.uuid)}")
        start, first = at_next_step(time.perf_counter() + SECONDS / 3)  # power takes a moment to rise
        end, last = at_next_step(start + SECONDS)
    except (pynvml.NVMLError, TimeoutError):
        return None
    watts = (last - first) / 1000 / (end - start)
    return watts * replay.timing().time_us * 1e-6
