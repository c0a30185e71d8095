"""Tuned layers on a GPU, held to answers that NumPy and PyTorch work out on the CPU."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from kernellab import replace_conv2d, tuned_layer
from kernellab.tests.test_export import own_operation
from variants import UserError

pytestmark = pytest.mark.gpu


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return torch


def random(*shape):
    return np.random.default_rng().standard_normal(shape, np.float32)


def convolve(x, w):
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(float), w.shape[2:], axis=(2, 3))
    return np.einsum("bchwpq,mcpq->bmhw", windows, w.astype(float), optimize=True)


def assert_close(got, expected):
    assert got.shape == expected.shape
    assert np.linalg.norm(got - expected) < 1e-5 * np.linalg.norm(expected)


def test_two_layers_of_one_shape_keep_their_own_weights(cupy, tmp_path):
    x, weights = random(4, 1, 86, 86), [random(4, 1, 7, 7) for _ in range(2)]
    layers = [tuned_layer("conv1", cupy.asarray(w), batch=4, results=tmp_path) for w in weights]
    for layer, w in zip(layers, weights, strict=True):
        assert_close(layer(cupy.asarray(x)).get(), convolve(x, w))


@pytest.mark.parametrize("precision", ["tf32", "fp16"])
def test_tensor_core_layers_take_and_give_float32(cupy, tmp_path, precision):
    x, w = random(4, 4, 40, 40), random(16, 4, 7, 7)
    y = tuned_layer("conv2", w, batch=4, precision=precision, results=tmp_path)(cupy.asarray(x)).get()
    expected = convolve(x, w)
    assert y.dtype == np.float32
    assert 1e-4 < np.linalg.norm(y - expected) / np.linalg.norm(expected) < 1e-3


@pytest.mark.parametrize("variant", ["split_atomic", "split_tree"])
def test_every_step_of_a_layer_is_captured_in_a_cupy_graph(cupy, tmp_path, variant):
    w, stream = random(32, 64, 3, 3), cupy.cuda.Stream(non_blocking=True)
    with stream:
        layer = tuned_layer("conv:C=64,H=13,W=13,M=32,K=3", w, batch=2, variant=variant, results=tmp_path)
        assert cupy.cuda.get_current_stream().ptr == stream.ptr
        x, out = cupy.asarray(random(2, 64, 13, 13)), cupy.asarray(random(2, 32, 11, 11))
        stream.synchronize()
        stream.begin_capture()
        returned = layer(x, out)
        graph = stream.end_capture()
        assert returned is out
        for _ in range(2):
            x.set(values := random(*x.shape))
            graph.launch(stream)
            stream.synchronize()
            assert_close(out.get(), convolve(values, w))


def test_a_gemm_runs_from_any_thread_and_refuses_bad_arrays(cupy, tmp_path):
    values, w, bias = random(8, 64), random(64, 64), random(64)
    layer = tuned_layer("gemm:K=64,N=64,BIAS=1,RELU=1", w, bias, batch=8, results=tmp_path)
    x = cupy.asarray(values)
    with ThreadPoolExecutor(1) as thread:
        y = thread.submit(layer, x).result()
    assert_close(y.get(), np.maximum(values.astype(float) @ w + bias, 0))
    faults = {
        "overlaps": (x, x),
        "has the shape": (x[:4],),
        "holds float64": (cupy.empty((8, 64), np.float64),),
        "not contiguous": (cupy.empty((64, 8), np.float32).T,),
        "multiple of 16": (cupy.empty(513, np.float32)[1:].reshape(8, 64),),
    }
    for complaint, arguments in faults.items():
        with pytest.raises(UserError, match=complaint):
            layer(*arguments)


def test_a_replaced_conv2d_agrees_with_pytorch_eagerly_and_in_a_graph(torch, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    conv = torch.nn.Conv2d(5, 7, 3, stride=2, padding=1)
    exact = copy.deepcopy(conv).double()
    x = torch.randn(3, 5, 23, 19).cuda()
    tuned = replace_conv2d(conv.cuda(), x, results=tmp_path, only_if_faster=False)

    def check(y):
        assert_close(y.detach().cpu().numpy(), exact(x.cpu().double()).detach().numpy())

    check(torch.nn.Sequential(tuned)(x))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = tuned(x)
    x.copy_(torch.randn(x.shape))
    graph.replay()
    check(y)

    with pytest.raises(UserError, match="on the CPU"):
        tuned(x.cpu())
    check(tuned(x.contiguous(memory_format=torch.channels_last)))
    check(torch.compile(torch.nn.Sequential(tuned), backend="eager")(x))
    wide = x.cpu().double().requires_grad_()
    ours = torch.autograd.grad(tuned(x.requires_grad_()).square().sum(), [x, *tuned.parameters()])
    theirs = torch.autograd.grad(exact(wide).square().sum(), [wide, *exact.parameters()])
    assert len(tuned.layers) == 3
    for got, expected in zip(ours, theirs, strict=True):
        assert (got.cpu() - expected).norm() < 1e-5 * expected.norm()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("groups", [1, 64])
def test_a_layer_with_a_residual_follows_its_tensors_to_new_addresses(torch, tmp_path, dtype, groups):
    def draw(*shape):
        return torch.randn(shape, device="cuda").to(getattr(torch, dtype))

    w, shape = draw(64, 64 // groups, 3, 3), f"conv:C=64,H=14,W=14,M=64,K=3,PAD=1,GROUPS={groups},RESIDUAL=1"
    layer = tuned_layer(shape, w, batch=8, dtype=w.dtype, layout="nhwc", results=tmp_path)
    for x, residual in [(draw(8, 14, 14, 64), draw(8, 14, 14, 64)) for _ in range(2)]:
        sums = torch.conv2d(x.permute(0, 3, 1, 2).double().cpu(), w.double().cpu(), padding=1, groups=groups)
        expected = sums.permute(0, 2, 3, 1) + residual.cpu()
        assert (layer(x, residual=residual).cpu() - expected).norm() < 1e-2 * expected.norm()


def test_a_users_operation_updates_its_input_in_place(cupy, tmp_path):
    path, _, variant = own_operation(tmp_path)
    total, steps = cupy.ones(1000, "float32"), np.arange(-500, 500)
    updated, signs = tuned_layer(path, variant=variant, results=tmp_path)(total, steps=cupy.asarray(steps))
    assert updated is total
    assert_close(total.get(), 1 + 0.3 * steps)
    assert (signs.get() == (steps < 0)).all()
