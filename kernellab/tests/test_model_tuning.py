"""How `optimize` spends its budget. The kernels' times are made up."""

import math
from concurrent.futures import Future
from dataclasses import asdict
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")

from experiments.models import layers_of  # noqa: E402
from experiments.recorded import recorded  # noqa: E402
from kernellab.pytorch.choosing import jobs, tuning  # noqa: E402
from kernellab.pytorch.choosing.contest import Contest  # noqa: E402
from kernellab.pytorch.graph.layers import Layer  # noqa: E402
from tuner import Status, Store  # noqa: E402
from tuner.sweep.recorder import Recorder  # noqa: E402
from tuner.verdict import Rejected  # noqa: E402
from variants import Problem, built_in_variants  # noqa: E402
from variants.cards import HOPPER  # noqa: E402

PYTORCH_US = 300


@pytest.fixture
def tune(tmp_path, monkeypatch):
    """A kernel takes a µs for each input channel at best, and that is with 32 lanes."""
    compiled, sweeps = [], []

    def time_us(source):
        lanes = int(source.text.split("#define LANES ")[1].split()[0])
        return source.problem.shape["C"] * (1 + abs(math.log2(lanes / 32)))

    def on_gpu(job, layer=None, sources=None):
        return list(map(time_us, sources)) if job is jobs.time_kernels else PYTORCH_US

    def submit(function, *args):
        (future := Future()).set_result(function(*args))
        return future

    monkeypatch.setattr(
        tuning, "run_sweep", lambda _, trials, plan, *rest: sweeps.append((trials.problem, plan))
    )
    card = SimpleNamespace(driver="", is_exclusive=False)
    judge = SimpleNamespace(
        card=card, cards=[card], name="card", arch=HOPPER, compiler="", depth=1, for_energy=False
    )
    judge.submit, judge.on_gpu, judge.compile = (
        submit,
        on_gpu,
        lambda source: compiled.append(source) or source,
    )
    recorder = Recorder(judge, Store(tmp_path))
    recorder.ceilings = SimpleNamespace(floor_us=lambda problem: 10)

    def run(channels, seconds):
        compiled.clear(), sweeps.clear()
        problems = [Problem.parse(f"pool2d:C={c},H=12,W=12,K=12,AVERAGE=1", 40) for c in channels]
        (search := tuning.Tuning([Layer(problem, None) for problem in problems], recorder)).run(
            seconds, "journal"
        )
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


def test_the_leaders_are_the_best_right_kernels_of_the_close_variants():
    times = {"a1": 12, "far": 20, "wrong": 1, "b1": 11, "crashing": 2, "a2": 10, "b2": 12}

    def run(job, layer, binaries):
        if ("crashing" in binaries and job is jobs.time_kernels) or binaries == "wrong":
            raise Rejected(Status.WRONG, "Made up.")
        return list(map(times.get, binaries))

    contest = Contest(Layer(Problem.parse("pool2d:C=2,H=2,W=2,K=1", 1), None), 1, run, PYTORCH_US)
    variants = dict(zip("afwbc", built_in_variants("conv"), strict=False))
    contest.enter([(SimpleNamespace(variant=variants[name[0]], config=name), name) for name in times])
    contest.validate()
    assert [leader.config for leader in contest.leaders()] == ["a2", "b1"]
    assert len(contest.faults) == 2


def test_every_kernel_of_a_recorded_model_is_still_on_offer():
    layers = {
        (each.layer, each.batch, each.precision): each for r in recorded("model") for each in layers_of(r)
    }
    assert layers
    assert [layer for layer in layers.values() if layer.variant and not layer.choice(HOPPER)] == []
