"""Energy, from a made-up counter that moves in steps, on a made-up clock."""

from types import SimpleNamespace

import pynvml
import pytest

from tuner.timing import energy
from tuner.timing.graphs import Replay


@pytest.mark.parametrize(("step_s", "joules"), [(0.1, pytest.approx(300 * 50e-6, rel=0.03)), (99, None)])
def test_a_call_costs_the_power_times_its_time(monkeypatch, step_s, joules):
    clock = SimpleNamespace(now=0.037)

    def launch():
        clock.now += 20 * 50e-6

    monkeypatch.setattr(energy, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(
        pynvml, "nvmlDeviceGetHandleByUUID", {f"GPU-{'0' * 8}-{'0000-' * 3}{'0' * 12}": 1}.__getitem__
    )
    monkeypatch.setattr(
        pynvml, "nvmlDeviceGetTotalEnergyConsumption", lambda _: 300_000 * step_s * (clock.now // step_s)
    )
    gpu = SimpleNamespace(card=SimpleNamespace(uuid="0" * 32), synchronize=lambda: None)
    assert energy.joules(gpu, Replay(launch, 20, [50.0])) == joules
