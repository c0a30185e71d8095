"""How `optimize` spends its budget. PyTorch stands in for the kernels, and their times are made up."""

import math
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import asdict
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")

from experiments.models import layers_of  # noqa: E402
from experiments.recorded import recorded  # noqa: E402
from kernellab.pytorch import contest, tuning  # noqa: E402
from kernellab.pytorch.layers import Layer  # noqa: E402
from tuner import Store  # noqa: E402
from tuner.sweep.recorder import Recorder  # noqa: E402
from variants import Problem, built_in_variants  # noqa: E402
from variants.cards import HOPPER  # noqa: E402

PYTORCH_US = 300


@pytest.fixture
def tune(tmp_path, monkeypatch):
    """A kernel takes a µs for each input channel at best, and that is with 32 lanes."""
    last, compiled, sweeps = [], [], []

    def kernel(source, weights, like):
        def run(tensors):
            tensors["y"].copy_(tensors["x"].mean((2, 3), keepdim=True))
            lanes = int(source.text.split("#define LANES ")[1].split()[0])
            last.append(source.problem.shape["C"] * (1 + abs(math.log2(lanes / 32))))

        return run

    def graph_us(work):
        last.clear()
        work()
        return last[0] if last else PYTORCH_US

    def submit(function, *args):
        (future := Future()).set_result(function(*args))
        return future

    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(contest, "Kernel", kernel)
    monkeypatch.setattr(contest, "graph_us", graph_us)
    monkeypatch.setattr(
        tuning, "run_sweep", lambda _, trials, plan, *rest: sweeps.append((trials.problem, plan))
    )
    card = SimpleNamespace(driver="", reserved=nullcontext)
    judge = SimpleNamespace(
        card=card, cards=[card], name="card", arch=HOPPER, compiler="", depth=1, submit=submit
    )
    judge.compile = lambda source: compiled.append(source) or source
    recorder = Recorder(judge, Store(tmp_path))
    recorder.ceilings = SimpleNamespace(floor_us=lambda problem: 10)

    def run(channels, seconds):
        compiled.clear(), sweeps.clear()
        problems = [Problem.parse(f"pool2d:C={c},H=12,W=12,K=12,AVERAGE=1", 40) for c in channels]
        layers = [Layer("", problem, lambda x: x.mean((2, 3), keepdim=True)) for problem in problems]
        (search := tuning.Tuning(layers, torch.device("cpu"), recorder)).run(seconds, "journal")
        for each in search.contests.values():
            each.install()
        recorder.add("model", details={"layers": list(map(asdict, rows := list(search.rows())))})
        assert all(plan.storage == "journal" for _, plan in sweeps)
        return rows, len(compiled), [(problem.shape["C"], plan.seconds) for problem, plan in sweeps]

    return run


def test_the_fastest_neighbour_is_taken_unless_pytorch_is_faster(tune):
    rows, _, sweeps = tune([200, 400], None)
    assert [(row.kernel, row.after_us) for row in rows] == [("shared_window", 200), ("PyTorch", PYTORCH_US)]
    assert not sweeps


def test_the_budget_goes_where_most_can_be_gained_and_only_once(tune):
    channels = [8, 110, 210, 110, 110]  # 0, 200 and 3 * 100 µs above the floor
    first, _, sweeps = tune(channels, 1000)
    assert [c for c, _ in sweeps] == [110, 210]
    assert sweeps[0][1] == pytest.approx(600, rel=0.2)
    assert tune(channels, 1000) == (first, 3, [])
    assert tune(channels, 2000)[2]


def test_the_leaders_are_the_best_right_kernels_of_the_close_variants(monkeypatch):
    times = {"a1": 12, "far": 20, "wrong": 1, "b1": 11, "a2": 10, "b2": 12}
    problem = Problem.parse("pool2d:C=2,H=2,W=2,K=1", 1)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    left = iter(times.values())
    monkeypatch.setattr(contest, "graph_us", lambda work: next(left))
    monkeypatch.setattr(
        contest, "Kernel", lambda name, *_: lambda given: given["y"].copy_(given["x"] + (name == "wrong"))
    )
    held = contest.Contest([Layer("", problem, torch.clone)], torch.device("cpu"), PYTORCH_US)
    variants = dict(zip("afwb", built_in_variants("conv"), strict=False))
    held.enter([(SimpleNamespace(variant=variants[name[0]], config=name), name) for name in times])
    assert [leader.config for leader in held.leaders()] == ["a2", "b1"]


def test_every_kernel_of_a_recorded_model_is_still_on_offer():
    layers = {
        (each.layer, each.batch, each.precision): each for r in recorded("model") for each in layers_of(r)
    }
    assert layers
    assert [layer for layer in layers.values() if layer.variant and not layer.choice(HOPPER)] == []
