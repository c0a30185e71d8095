"""`optimize`, on the emulator and on a GPU."""

import copy
import random
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402

from experiments.models import layers_of  # noqa: E402
from kernellab import UserError, optimize  # noqa: E402
from kernellab.pytorch import kernels  # noqa: E402
from kernellab.pytorch.choosing import tuning  # noqa: E402
from kernellab.tests.test_fusion import Net  # noqa: E402
from tuner import Store  # noqa: E402
from tuner.devices.program import Program  # noqa: E402
from variants.cards import HOPPER  # noqa: E402


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def place(request):
    return request.param


@pytest.fixture(autouse=True)
def inference(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "kernellab.pytorch.build.wall_us", lambda functions: [2, 1]
    )  # models this tiny gain nothing
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def optimized(model, inputs, **more):
    return optimize(model, inputs, 0, device="emulator" if next(model.parameters()).is_cpu else None, **more)


def assert_near(got, expected, tolerance=3e-3):
    assert (got.shape, got.dtype, got.stride()) == (expected.shape, expected.dtype, expected.stride())
    assert (got - expected).float().norm() < tolerance * expected.float().norm()


def block(m, x):
    x = functional.max_pool2d(x, 3, 2, 1)
    features = (m.norm(m.conv(x)) + x).relu()
    return {"features": features, "scores": m.head(m.up(features).mean((2, 3)))}


@pytest.mark.parametrize(("dtype", "precision"), [("float16", "fp16"), ("float32", "fp32")])
def test_a_model_gives_its_own_outputs_and_is_untouched(place, dtype, precision, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    parts = {
        "conv": nn.Conv2d(8, 8, 3, padding=1),
        "norm": nn.BatchNorm2d(8),
        "up": nn.ConvTranspose2d(8, 8, 2),
    }
    model = Net(block, **parts, head=nn.Linear(8, 3)).to(place, getattr(torch, dtype))
    x, other = torch.randn(2, 2, 8, 9, 7).to(place, getattr(torch, dtype))
    before = copy.deepcopy(model.state_dict())
    fast = optimized(model, (x,))
    for given, got in [(each, fast(each)) for each in (other, x)]:  # the second call leaves the first's alone
        for name, expected in model(given).items():
            assert_near(got[name], expected, 3e-3 if dtype == "float16" else 1e-5)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert (fast.is_optimized, fast.record.precision) == (True, precision)
    assert list(fast.table["name"]) == ["max_pool2d_with_indices", "conv", "up", "mean", "head"]
    assert place == "cuda" or "PyTorch" not in set(fast.table["kernel"])


def dense(place="cpu"):
    return Net(
        lambda m, x, scale=1: m.norm(m.a(x)).relu() * scale, a=nn.Linear(4, 4), norm=nn.BatchNorm1d(4)
    ).to(place)


@pytest.mark.parametrize("frozen", [False, True])
def test_other_calls_go_to_the_model_with_one_warning_for_each_cause(place, frozen):
    model, x = dense(place), torch.randn(3, 4, device=place)
    fast = optimized(model, {"x": x, "scale": 2}, frozen=frozen)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert_near(fast(scale=2, x=x), model(x, 2))
        with torch.inference_mode():
            assert_near(fast(x=x.clone(), scale=2), model(x, 2))
        assert not caught
        for keywords in ({"x": x[:2], "scale": 2}, {"x": x, "scale": 3}):
            assert_near(fast(**keywords), model(**keywords))
        with torch.enable_grad():
            assert all(fast(x=x.clone().requires_grad_(), scale=2).requires_grad for _ in range(2))
        assert_near(copy.deepcopy(fast)(x), model(x))
    causes = ["differ", "needs gradients", "A copy"]
    assert all(cause in str(warning.message) for cause, warning in zip(causes, caught, strict=True))
    with torch.autocast(place), warnings.catch_warnings(action="ignore"):
        assert fast(x=x, scale=2).dtype != torch.float32


def test_a_wrong_kernel_is_passed_over(monkeypatch):
    monkeypatch.setattr(Program, "run", lambda self, buffers: buffers["y"].clear())
    with pytest.warns(UserWarning, match="passes over a kernel"):
        fast = optimized(model := dense(), x := torch.randn(3, 4))
    assert list(fast.table["kernel"]) == ["PyTorch"]
    assert_near(fast(x), model(x))


def test_a_model_that_is_wrong_only_on_fresh_inputs_is_left_to_pytorch(monkeypatch):
    launch = kernels.Kernel.__call__
    monkeypatch.setattr(kernels.Kernel, "__call__", lambda self, y, given: launch(self, y, [0 * given[0]]))
    with pytest.warns(UserWarning, match="outputs differ"):
        fast = optimized(model := dense(), torch.zeros(3, 4))
    assert torch.equal(fast(x := torch.randn(3, 4)), model(x))


def test_a_missing_compiler_is_an_error(monkeypatch):
    def compile_(judge, source):
        raise UserError("NVRTC is not installed.")

    monkeypatch.setattr("tuner.Judge.compile", compile_)
    with pytest.raises(UserError, match="NVRTC"):
        optimized(dense(), torch.randn(3, 4))


def test_a_generated_activation_runs_in_the_kernel(place):
    def chain(m, x):
        y = m.a(x)
        y = functional.leaky_relu(y, 0.2) * functional.hardsigmoid(3 * y) + functional.mish(y - 1)
        return functional.gelu(2 - functional.elu(y, 0.5).clamp(-0.2, 2), approximate="tanh")

    model = Net(chain, a=nn.Conv2d(16, 16, 1)).to(place, torch.half)
    fast = optimized(model, x := 3 * torch.randn(2, 16, 4, 4).to(place, torch.half))
    assert_near(fast(x), model(x))
    assert layers_of(fast.record)[0].problem.shape["SILU"]
    assert place == "cuda" or list(fast.table["kernel"]) != ["PyTorch"]


def test_a_model_on_the_cpu_is_left_to_pytorch():
    with pytest.warns(UserWarning, match="it is on cpu"):
        assert not optimize(dense(), torch.randn(3, 4)).is_optimized


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [((len, ()), "nn.Module"), ((dense(), ([1.0],)), "no tensor"), ((dense(), (), -1), "seconds")],
)
def test_bad_arguments_are_refused(arguments, complaint):
    with pytest.raises(UserError, match=complaint):
        optimize(*arguments)


def test_a_bad_storage_is_refused_before_any_work(tmp_path):
    with pytest.raises(UserError, match="storage"):
        optimize(dense(), torch.randn(3, 4), 60, storage=str(tmp_path))


def test_a_second_call_takes_the_stored_kernel(place, monkeypatch):
    first = optimized(model := dense(place), x := torch.randn(3, 4, device=place))
    monkeypatch.delattr(tuning, "shortlist")
    chosen = [layers_of(each.record)[0].choice(HOPPER) for each in (first, optimized(model, x))]
    assert chosen[0] == chosen[1] is not None


@pytest.mark.gpu
def test_a_storage_hands_one_process_the_trials_of_another(monkeypatch):
    monkeypatch.setattr(tuning.Tuning, "_climb", lambda self, *_: setattr(self, "_start", time.monotonic()))
    model, x = nn.Conv2d(64, 64, 3).cuda().half(), torch.randn(8, 64, 56, 56).cuda().half()
    trials = []
    for folder in ("first", "second"):
        fast = optimize(model, x, 12, results=folder, storage="shared.log")
        assert_near(fast(x), model(x))
        trials.append({(r.variant, r.config, r.time_us) for r in Store(folder).read() if r.kind == "trial"})
    assert set() < trials[0] <= trials[1]


@pytest.mark.gpu
@pytest.mark.parametrize("frozen", [False, True])
def test_it_runs_on_any_stream_and_within_a_graph_of_the_callers(frozen):
    fast = optimized(model := dense("cuda"), x := torch.randn(3, 4, device="cuda"), frozen=frozen)
    with warnings.catch_warnings(action="error"), torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = fast(x)
    for _ in range(3):
        x.neg_()
        graph.replay()
        assert_near(y, model(x))
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            assert_near(fast(x), model(x))
        stream.synchronize()
        if not frozen:
            model.a.weight.data.mul_(-2)


@pytest.mark.gpu
def test_a_model_that_waits_for_the_card_leaves_the_process_whole():
    model = Net(lambda m, x: torch.linalg.inv(m.a(x)), a=nn.Linear(4, 4)).cuda()
    with pytest.warns(UserWarning, match="to PyTorch"):
        fast = optimized(model, x := torch.randn(4, 4, device="cuda"))
    assert_near(fast(x := torch.randn_like(x)), model(x))
    assert optimized(dense("cuda"), x).is_optimized


@pytest.mark.gpu
def test_another_thread_may_use_the_card_meanwhile():
    done, other = threading.Event(), nn.Conv2d(4, 4, 1).cuda()

    def work():
        while not done.wait(0.001):
            size = random.randrange(1, 200)  # so that it allocates too
            assert other(torch.randn(size, 4, 32, 32, device="cuda")).sum().isfinite()

    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(work)
        try:
            fast = optimized(model := dense("cuda"), x := torch.randn(3, 4, device="cuda"))
        finally:
            done.set()
        working.result()
    assert fast.is_optimized
    assert_near(fast(x), model(x))
