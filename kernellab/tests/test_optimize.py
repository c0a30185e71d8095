"""`optimize` and the backend of `torch.compile`, on the emulator and on a GPU."""

import copy
import warnings

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402

from experiments.models import layers_of  # noqa: E402
from kernellab import UserError, optimize  # noqa: E402
from kernellab.pytorch import kernels, tuning  # noqa: E402
from kernellab.pytorch.backend import compile_graph  # noqa: E402
from kernellab.tests.test_fusion import Net  # noqa: E402
from tuner import Store  # noqa: E402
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


def optimized(model, inputs):
    return optimize(model, inputs, 0, device="emulator" if next(model.parameters()).is_cpu else None)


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
    assert list(fast.table["name"]) == ["max_pool2d", "conv", "mean", "head"]
    assert place == "cuda" or "PyTorch" not in set(fast.table["kernel"])


def dense(place="cpu"):
    return Net(
        lambda m, x, scale=1: m.norm(m.a(x)).relu() * scale, a=nn.Linear(4, 4), norm=nn.BatchNorm1d(4)
    ).to(place)


def test_other_calls_go_to_the_model_with_one_warning_for_each_cause(place):
    model, x = dense(place), torch.randn(3, 4, device=place)
    fast = optimized(model, {"x": x, "scale": 2})
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert_near(fast(scale=2, x=x), model(x, 2))
        assert not caught
        for keywords in ({"x": x[:2], "scale": 2}, {"x": x, "scale": 3}):
            assert_near(fast(**keywords), model(**keywords))
        with torch.enable_grad():
            assert all(fast(x=x, scale=2).requires_grad for _ in range(2))
        with torch.autocast(place):
            assert fast(x=x, scale=2).dtype != torch.float32
        assert_near(copy.deepcopy(fast)(x), model(x))
    causes = ["inputs differ", "needs gradients", "autocast", "A copy"]
    assert all(cause in str(warning.message) for cause, warning in zip(causes, caught, strict=True))


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m.load_state_dict(dense().state_dict()),
        lambda m: setattr(m.a.weight, "data", -m.a.weight),
        lambda m: setattr(m, "norm", nn.Identity()),
        lambda m: m.norm.train(),
    ],
    ids=["loaded", "swapped", "module", "mode"],
)
def test_changes_to_the_model_are_followed(change):
    fast = optimized(model := dense(), x := torch.randn(3, 4))
    change(model)
    with pytest.warns(UserWarning, match="have changed"):
        assert_near(fast(x), model(x))


def test_a_written_weight_is_noticed_in_inference_mode_too():
    model, x = dense(), torch.randn(3, 4)
    with torch.inference_mode():
        fast = optimized(model, x)
        with warnings.catch_warnings(action="error"):
            assert_near(fast(x), model(x))
        model.norm.running_mean[0] -= 5
        with pytest.warns(UserWarning, match="have changed"):
            assert_near(fast(x), model(x))


def test_a_wrong_kernel_is_passed_over(monkeypatch):
    monkeypatch.setattr(kernels.Kernel, "__call__", lambda self, tensors: tensors["y"].zero_())
    with pytest.warns(UserWarning, match="is wrong"):
        fast = optimized(model := dense(), x := torch.randn(3, 4))
    assert list(fast.table["kernel"]) == ["PyTorch"]
    assert_near(fast(x), model(x))


def test_a_model_whose_outputs_differ_is_left_to_pytorch():
    model = Net(lambda m, x: m.a(x) + torch.compiler.is_exporting(), a=nn.Linear(4, 4))
    with pytest.warns(UserWarning, match="outputs differ"):
        fast = optimized(model, x := torch.randn(3, 4))
    assert torch.equal(fast(x), model(x))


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
    monkeypatch.setattr(tuning, "CLIMBING_S", 0)
    model, x = nn.Conv2d(64, 64, 3).cuda().half(), torch.randn(8, 64, 56, 56).cuda().half()
    trials = []
    for folder in ("first", "second"):
        fast = optimize(model, x, 12, results=folder, storage="shared.log")
        assert_near(fast(x), model(x))
        trials.append({(r.variant, r.config, r.time_us) for r in Store(folder).read() if r.kind == "trial"})
    assert set() < trials[0] <= trials[1]


def test_compiled_models_of_one_class_keep_their_own_weights(place, monkeypatch):
    calls, launch = [], kernels.Kernel.__call__
    monkeypatch.setattr(kernels.Kernel, "__call__", lambda *args: calls.append(launch(*args)))
    options = {"seconds": 0, "device": "emulator" if place == "cpu" else None}
    torch.compiler.reset()
    for model in (dense(place), dense(place)):
        compiled = torch.compile(model, backend=compile_graph, options=options)
        with warnings.catch_warnings(action="error", category=UserWarning):
            for x in torch.randn(2, 3, 4, device=place):
                assert_near(compiled(x), model(x))
        assert calls
        calls.clear()
    with pytest.warns(UserWarning, match="change their shape"):
        assert_near(compiled(x[:2]), model(x[:2]))


@pytest.mark.gpu
def test_it_runs_on_any_stream_and_within_a_graph_of_the_callers():
    fast = optimized(model := dense("cuda"), x := torch.randn(3, 4, device="cuda"))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = fast(x)
    x.neg_()
    graph.replay()
    assert_near(y, model(x))
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_near(fast(x), model(x))
