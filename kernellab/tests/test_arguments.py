"""What a tuned layer refuses. None of this needs a GPU or PyTorch."""

from types import SimpleNamespace

import numpy as np
import pytest

from experiments import find_problem
from kernellab import tuned_layer
from kernellab.export.arguments import Layout, check_apart, check_array
from kernellab.export.libraries import library_of
from kernellab.pytorch.conv2d import layer_of
from tuner.runtime.launch import View
from variants import UserError

WANTED = Layout.of(find_problem("conv1", 100), "x", device=0)


def conv2d(**changes):
    plain = {"kernel_size": (3, 3), "stride": (1, 1), "padding": (0, 0), "dilation": (1, 1), "groups": 1}
    rest = {"in_channels": 3, "out_channels": 8, "padding_mode": "zeros", "bias": None}
    return SimpleNamespace(**plain | rest | changes)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("change", "address", "complaint"),
    [
        ({"shape": (99, 1, 86, 86)}, 512, r"\(99, 1, 86, 86\).*built for \(100, 1, 86, 86\)"),
        ({"dtype": "float64"}, 512, "holds float64.*needs float32"),
        ({"device": -1}, 512, "on the CPU"),
        ({"device": 1}, 512, "on GPU 1.*on GPU 0"),
        ({"contiguous": False}, 512, "not contiguous"),
        ({}, 520, "multiple of 16"),
    ],
)
def test_each_fault_of_an_array_is_named(change, address, complaint):
    check_array("x", WANTED, 528, WANTED)
    with pytest.raises(UserError, match=complaint):
        check_array("x", WANTED._replace(**change), address, WANTED)


def test_out_may_touch_x_but_not_overlap_it():
    for out_address in (960, 1100):
        check_apart("x", View(1000, 100, np.uint8), View(out_address, 40, np.uint8))
    for out_address in (961, 1000, 1030, 1099):
        with pytest.raises(UserError, match="overlaps"):
            check_apart("x", View(1000, 100, np.uint8), View(out_address, 40, np.uint8))


def test_a_numpy_input_is_refused():
    with pytest.raises(UserError, match=r"not numpy\.ndarray"):
        library_of(ones(2))


@pytest.mark.parametrize(
    ("layer", "weight", "bias", "complaint"),
    [
        ("gemm:K=5,N=3", ones(3, 5), None, "Transpose it"),
        ("gemm:K=5,N=3", ones(5, 3, dtype=np.float64), None, "holds float64"),
        ("gemm:K=5,N=3", ones(5, 3), ones(3), "gemm:K=5,N=3,BIAS=1"),
        ("gemm:K=5,N=3,BIAS=1", ones(5, 3), None, "has a bias"),
        ("softmax:N=5", ones(5), None, "has no weight. Its weights: none"),
        ("gemm:K=5,N=3,BIAS=1", ones(5, 3), ones(5), r"bias has the shape \(5,\)"),
    ],
)
def test_wrong_weights_are_refused(layer, weight, bias, complaint):
    with pytest.raises(UserError, match=complaint):
        tuned_layer(layer, weight, bias, batch=2)


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"padding": "valid"}, ""),
        ({"padding": "same"}, ",PAD=1"),
        ({"stride": (2, 2), "padding": (2, 2), "bias": ones(8)}, ",STRIDE=2,PAD=2,BIAS=1"),
    ],
)
def test_a_conv2d_is_read_as_a_shape(changes, options):
    layer = layer_of(conv2d(**changes), (4, 3, 20, 30))
    assert find_problem(layer).layer == "conv:C=3,H=20,W=30,M=8,K=3" + options


@pytest.mark.parametrize(
    "changes",
    [
        {"padding": "same", "kernel_size": (4, 4)},
        {"padding_mode": "reflect"},
    ],
    ids=str,
)
def test_a_conv2d_that_no_kernel_can_do_is_refused(changes):
    with pytest.raises(UserError, match=f"but {next(iter(changes))} is"):
        layer_of(conv2d(**changes), (4, 3, 20, 30))


@pytest.mark.parametrize("shape", [(3, 20, 30), (4, 2, 20, 30)])
def test_an_example_that_does_not_fit_is_refused(shape):
    with pytest.raises(UserError, match=r"\(batch, 3, height, width\)"):
        layer_of(conv2d(), shape)
