"""An optimized model gives what the model would give now, however that has been changed."""

import copy
import gc
import random
import subprocess
import sys
import warnings
import weakref
from contextlib import ExitStack, suppress
from unittest.mock import patch

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn.modules.module import register_module_forward_hook  # noqa: E402

from kernellab.pytorch import compiled, recurring  # noqa: E402
from kernellab.pytorch.backend import compile_graph  # noqa: E402
from kernellab.pytorch.checksum import VECTOR_BYTES, Checksums, pieces_of  # noqa: E402
from kernellab.pytorch.following import Follower  # noqa: E402
from kernellab.pytorch.replay import Replay  # noqa: E402
from kernellab.pytorch.settings import Options, Unsupported  # noqa: E402
from kernellab.tests.test_optimize import assert_near, dense, inference, optimized, place  # noqa: E402, F401


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense, self.norm, self.adapters = nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ModuleList()
        self.temperature, self.anchors, self.frame = 1.0, [torch.ones(4)], 0
        self.eval()

    def forward(self, x):
        y = self.norm(self.dense(x)).relu() + self.anchors[0].to(x.device).sqrt() / self.temperature
        for adapter in self.adapters:
            y = adapter(y)
        return y


class Keyframes(Head):
    def forward(self, x):
        self.frame += 1
        return super().forward(x) * (2 if self.frame % 3 else 1)


def on(place, model):  # noqa: F811
    model.anchors = [model.anchors[0].to(place)]
    return model.to(place)


def through_the_backend(model, x, **more):
    torch.compiler.reset()
    options = {"seconds": 0, "device": "emulator" if x.is_cpu else None}
    return torch.compile(model, backend=compile_graph, options=options, **more)


@pytest.fixture
def counts(monkeypatch):
    """How many graphs have been built, and how many calls have run on our kernels since."""
    counts, build, call = {"builds": 0, "calls": 0}, compiled.build, Replay.__call__

    def counted(name, function):
        def run(*args):
            result = function(*args)
            counts.update({"calls": 0} | {name: counts[name] + 1})
            return result

        return run

    monkeypatch.setattr(compiled, "build", counted("builds", build))
    monkeypatch.setattr(Replay, "__call__", counted("calls", call))
    return counts


@torch.enable_grad()
def train(model, x):
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1, fused=True)
    model.train()(3 * x + 1).square().mean().backward()
    optimizer.step()
    model.eval()


WRITES = [
    train,
    lambda m, x: m.dense.weight.data.mul_(-1.5),
    lambda m, x: m.dense.bias.data[2:3].add_(2),
    lambda m, x: m.norm.running_var.data.add_(1),
    lambda m, x: m.anchors[0].add_(3),
    lambda m, x: m.dense.load_state_dict(nn.Linear(4, 4).state_dict()),
]
MOVES = [
    lambda m, x: setattr(m.dense.weight, "data", -m.dense.weight),
    lambda m, x: setattr(m, "dense", nn.Linear(4, 4).to(x.device).eval()),
    lambda m, x: setattr(m, "anchors", [m.anchors[0] + 1]),
]
CHANGES_IN_PYTHON = [
    lambda m, x: setattr(m, "temperature", m.temperature / 2),
    lambda m, x: setattr(m.norm, "eps", m.norm.eps + 1),
    lambda m, x: setattr(m.dense.weight, "data", m.dense.weight.t()),
    lambda m, x: setattr(m.dense, "forward", lambda x: -x),
    lambda m, x: m.adapters.append(nn.Tanh()),
    lambda m, x: m.dense.register_forward_hook(lambda _, inputs, y: 2 * y),
    lambda m, x: m.norm.register_forward_pre_hook(lambda _, inputs: inputs[0] + 1),
    lambda m, x: m.register_forward_hook(lambda _, inputs, y: y + 1),
    lambda m, x: m.norm.train(),
    lambda m, x: nn.utils.parametrize.register_parametrization(m.dense, "weight", nn.Softplus()),
]


@pytest.mark.parametrize("wrap", [optimized, through_the_backend])
def test_written_and_moved_weights_are_followed_on_our_kernels(place, wrap, counts):  # noqa: F811
    fast = wrap(model := on(place, Head()), x := torch.randn(3, 4, device=place))
    for change in WRITES:
        assert_near(fast(x), model(x))
        change(model, x)
    assert_near(fast(x), model(x))
    assert counts == {"builds": 1, "calls": len(WRITES) + 1}
    for change in MOVES:
        change(model, x)
        with warnings.catch_warnings(action="ignore"):
            for _ in range(2):
                assert_near(fast(x), model(x))
    assert counts["builds"] == 1
    assert counts["calls"] >= len(WRITES) + 1 + len(MOVES)


def test_each_change_in_python_is_noticed(monkeypatch):
    """Each meets a model that is as it was traced, so that no other change can hide it."""
    monkeypatch.setattr(compiled.CompiledGraph, "prepare", lambda self, arguments: None)
    monkeypatch.setattr(compiled.CompiledGraph, "run", lambda self, arguments: ["stale"])
    x, cleanup = torch.randn(3, 4), ExitStack()
    beyond_the_model = [
        lambda m, x: cleanup.enter_context(register_module_forward_hook(lambda _, inputs, y: y + 1)),
        lambda m, x: cleanup.enter_context(patch.object(nn.Linear, "forward", lambda _, x: -x)),
        lambda m, x: cleanup.enter_context(patch.object(Head, "forward", lambda _, x: -x)),
        lambda m, x: cleanup.enter_context(
            patch.object(nn.BatchNorm1d, "_check_input_dim", lambda *_: 1 / 0)
        ),
        lambda m, x: cleanup.enter_context(patch.object(nn.functional, "linear", lambda x, *_: -x)),
    ]
    missed = []
    for index, change in enumerate([*CHANGES_IN_PYTHON, *beyond_the_model]):
        follower = Follower(model := Head(), Options())
        with patch.object(compiled.CompiledGraph, "run", lambda self, arguments: None):
            follower.add((x,), {})
        assert follower((x,), {}) == "stale"
        with cleanup, suppress(Unsupported):
            change(model, x)
            missed.append((index, follower((x,), {})))
    assert missed == []


@pytest.mark.filterwarnings("ignore:kernellab runs the original")
@pytest.mark.parametrize("seed", range(2))
def test_random_changes_between_calls(place, seed, counts, monkeypatch):  # noqa: F811
    monkeypatch.setattr(recurring, "ENOUGH", 2)
    chance = random.Random(seed)
    fast = optimized(model := on(place, Head()), x := torch.randn(3, 4, device=place))
    in_python = chance.sample(CHANGES_IN_PYTHON[:-2], 2)
    for change in chance.sample([*2 * WRITES[1:], *MOVES, *in_python], 15):
        change(model, x)
        for _ in range(chance.randint(1, 4)):
            assert_near(fast(x := torch.randn_like(x)), model(x))
    for _ in range(6):
        assert_near(fast(x), model(x))
    assert counts["builds"] > 1
    assert counts["calls"]


@pytest.mark.filterwarnings("ignore:kernellab runs the original")
@pytest.mark.parametrize("wrap", [optimized, through_the_backend])
def test_state_in_python_is_neither_advanced_nor_optimized_for_again(wrap, counts):
    twin = copy.deepcopy(model := Keyframes())
    fast = wrap(model, x := torch.randn(3, 4))
    assert model.frame == 0
    for _ in range(recurring.ENOUGH + 3):
        assert_near(fast(x), twin(x))
    assert (model.frame, counts["builds"]) == (twin.frame, 1)


def test_the_backend_keeps_outputs_that_share_memory(place, counts):  # noqa: F811
    def head(x):
        y = model(x)
        return y, y[:, 1:3], x[1:], y.sum(0).expand(2, 4)

    model, x = dense(place), torch.randn(5, 4, device=place)
    fast = through_the_backend(head, x[:3])
    for start in (0, 2):
        results = [function(x.clone()[start : start + 3]) for function in (fast, head)]
        for y, view, *_ in results:
            view *= 8
            y += 1
        for got, expected in zip(*results, strict=True):
            assert_near(got, expected)
            assert got.storage_offset() == expected.storage_offset()
    assert fast(x[:3])[2].data_ptr() == x[1:].data_ptr()
    assert counts == {"builds": 1, "calls": 3}


def test_the_backend_gives_models_of_one_class_their_own_weights_and_frees_them(place, counts):  # noqa: F811
    models, x = [dense(place), dense(place)], torch.randn(3, 4, device=place)
    fast = through_the_backend(lambda model, x: model(x), x)
    for index in (0, 1, 0, 1, 0, 1):
        assert_near(fast(models[index], x), models[index](x))
    assert counts == {"builds": 1, "calls": 5}
    weights = [weakref.ref(model.a.weight.untyped_storage()) for model in models]
    models.clear()
    gc.collect()
    assert [weight() for weight in weights] == [None, None]


def test_the_first_import_of_the_search_keeps_none_of_its_callers_variables():
    code = """import gc, weakref
def first():
    import tuner.search
    return weakref.ref(model := set())
model = first()
gc.collect()
assert model() is None"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_deleted_optimized_model_is_freed(place):  # noqa: F811
    fast = optimized(dense(place), x := torch.randn(3, 4, device=place))
    fast(x)
    weight = weakref.ref(fast.a.weight.untyped_storage())
    del fast
    gc.collect()
    assert weight() is None


@pytest.mark.filterwarnings("ignore:kernellab runs the original")
@pytest.mark.parametrize("wrap", [optimized, through_the_backend])
def test_a_shape_that_keeps_coming_is_optimized_and_a_short_last_batch_is_not(wrap, counts):
    fast = wrap(model := dense(), x := torch.randn(3, 4))
    for _ in range(2):
        assert_near(fast(x), model(x))
        assert_near(fast(x[:2]), model(x[:2]))
    assert counts["builds"] == 1
    for _ in range(2 * recurring.ENOUGH + 1):
        assert_near(fast(x[:2]), model(x[:2]))
    assert counts["builds"] == 2
    assert counts["calls"]


def test_the_backend_sees_a_hook_that_is_added_later():
    model, x = torch.nn.Sequential(torch.nn.Conv2d(2, 4, 3)).eval(), torch.randn(1, 2, 4, 4)
    with torch.no_grad():
        (fast := through_the_backend(model, x))(x)
        model[0].register_forward_hook(lambda module, inputs, output: 2 * output)
        torch.testing.assert_close(fast(x), model(x))


def test_the_backend_takes_a_mode():
    torch.compiler.reset()
    with pytest.warns(UserWarning, match="it is on cpu"):
        torch.compile(dense(), backend=compile_graph, mode="reduce-overhead")(torch.ones(2, 4))


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, "conv"), reason="the setting came with PyTorch 2.9")
def test_tf32_may_be_switched_off_by_the_new_setting(place, request):  # noqa: F811
    request.addfinalizer(lambda: setattr(torch.backends.cudnn, "allow_tf32", True))
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    model = nn.Sequential(nn.Conv2d(4, 4, 1), nn.Softmax(1)).to(place)
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert optimized(model, torch.ones(1, 4, 2, 2, device=place)).record.precision == "fp32"


def test_the_pieces_of_a_weight_cover_its_memory():
    weight = torch.ones(300, 500, dtype=torch.half)[1:, 3:-2].t()
    pieces = pieces_of(weight)
    ends = [start + vectors * VECTOR_BYTES for start, vectors in pieces]
    assert [start for start, _ in pieces[1:]] == ends[:-1]
    assert 0 <= weight.data_ptr() - pieces[0][0] < VECTOR_BYTES
    assert 0 < ends[-1] - weight[-1, -1].data_ptr() <= VECTOR_BYTES


@pytest.mark.gpu
def test_one_changed_bit_or_two_swapped_values_are_noticed_and_nothing_else():
    from kernellab.pytorch.graphs import captured
    from tuner.runtime.graph import capture_if

    weights = [torch.randn(size, device="cuda") for size in (3, 5_000_001)]
    checksums, refreshes = Checksums(weights), torch.zeros((), device="cuda")
    body = captured(lambda: refreshes.add_(1), refreshes.device)
    is_capturing = torch.cuda.is_current_stream_capturing
    graph = captured(lambda: is_capturing() and capture_if(checksums.compare, body), refreshes.device)

    def is_noticed():
        refreshes.zero_()
        graph.launch(torch.cuda.current_stream().cuda_stream)
        return bool(refreshes)

    assert [is_noticed(), is_noticed()] == [True, False]
    for weight, at in [(weights[0], 2), (weights[1], 0), (weights[1], 2_345_678), (weights[1], -1)]:
        weight.view(torch.int32)[at] ^= 1
        assert [is_noticed(), is_noticed()] == [True, False]
    weights[1][:8] = weights[1][:8].roll(4)
    assert is_noticed()
