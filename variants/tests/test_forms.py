"""Groups, dilation, rectangular filters, dtypes, layouts and epilogues: as typed, and against PyTorch."""

import pickle

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from variants import Problem, UserError

CONV = "conv:C=4,H=9,W=9,M=6,"
TORCH_NAMES = {"RELU": "relu", "RELU6": "relu6", "SILU": "silu", "HARDSWISH": "hardswish", "GELU": "gelu"}


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def random_arrays(problem):
    generator = np.random.default_rng(0)
    return {t.name: 2 * generator.normal(size=t.shape) for t in problem.with_role("input", "weight")}


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    image=pairs(1, 12), channels=pairs(1, 3), groups=st.integers(1, 3), k=pairs(1, 4), stride=pairs(1, 5),
    pad=pairs(0, 6), dilation=pairs(1, 3), activation=st.sampled_from([None, *TORCH_NAMES]),
    residual=st.booleans(), layout=st.sampled_from(["nchw", "nhwc"]),
)  # fmt: skip
def test_convolution_against_pytorch(
    image, channels, groups, k, stride, pad, dilation, activation, residual, layout
):
    torch = pytest.importorskip("torch")
    assume(all(n + 2 * p > d * (taps - 1) for n, p, d, taps in zip(image, pad, dilation, k, strict=True)))
    sides = {"K": k, "STRIDE": stride, "PAD": pad, "DILATION": dilation}
    text = (
        f"conv:C={groups * channels[0]},M={groups * channels[1]},H={image[0]},W={image[1]},GROUPS={groups},"
    )
    text += "".join(f"{name}={rows}x{columns}," for name, (rows, columns) in sides.items())
    problem = Problem.parse(
        f"{text}BIAS=1,RESIDUAL={residual}{f',{activation}=1' * bool(activation)}", 2, layout=layout
    )
    arrays = random_arrays(problem)

    def nchw(array):
        return torch.tensor(array.copy()).permute((0, 3, 1, 2) if layout == "nhwc" else (0, 1, 2, 3))

    weights = torch.tensor(arrays["w"]), torch.tensor(arrays["bias"])
    y = torch.nn.functional.conv2d(nchw(arrays["x"]), *weights, stride, pad, dilation, groups)
    y += nchw(arrays["residual"]) if residual else 0
    y = getattr(torch.nn.functional, TORCH_NAMES[activation])(y) if activation else y
    ours = problem.reference(arrays)["y"]
    assert ours.shape == problem.tensors["y"].shape
    np.testing.assert_allclose(nchw(ours), y, atol=1e-12)
    assert problem.flops == 2 * y.numel() * weights[0][0].numel()


def test_an_image_of_one_row_is_conv1d():
    torch = pytest.importorskip("torch")
    problem = Problem.parse("conv:C=4,H=1,W=20,M=6,K=1x5,STRIDE=1x2,PAD=0x3,DILATION=1x2,GROUPS=2,BIAS=1", 2)
    arrays = random_arrays(problem)
    x, w, bias = (torch.tensor(arrays[name]) for name in ("x", "w", "bias"))
    y = torch.conv1d(x.squeeze(2), w.squeeze(2), bias, stride=2, padding=3, dilation=2, groups=2)
    np.testing.assert_allclose(problem.reference(arrays)["y"].squeeze(2), y, atol=1e-12)


@pytest.mark.parametrize("activation", TORCH_NAMES)
def test_dense_layer_against_pytorch(activation):
    torch = pytest.importorskip("torch")
    problem = Problem.parse(f"gemm:K=7,N=9,BIAS=1,RESIDUAL=1,{activation}=1", 5)
    arrays = random_arrays(problem)
    x, w, bias, residual = (torch.tensor(arrays[name]) for name in ("x", "w", "bias", "residual"))
    y = getattr(torch.nn.functional, TORCH_NAMES[activation])(torch.addmm(bias, x, w) + residual)
    np.testing.assert_allclose(problem.reference(arrays)["y"], y, atol=1e-12)


@pytest.mark.parametrize(
    ("typed", "spelled"),
    [
        ("K=3x3,STRIDE=1x1,DILATION=1,GROUPS=1", "K=3"),
        ("k = 1 X 7, pad=0×3", "K=1x7,PAD=0x3"),
        ("K_H=1,K_W=7", "K=1x7"),
        ("RELU=True,K=3,BIAS=true,GELU=false", "K=3,BIAS=1,RELU=1"),
        ("K=3,layout=channels_last,dtype=half", "K=3,DTYPE=float16,LAYOUT=nhwc"),
        ("K=3,DTYPE=float32,LAYOUT=NCHW", "K=3"),
    ],
)
def test_a_layer_has_one_spelling(typed, spelled):
    problem = Problem.parse(CONV + typed)
    assert problem.layer == CONV + spelled
    again = pickle.loads(pickle.dumps(problem))
    assert (again, again.shape, again.tensors) == (problem, problem.shape, problem.tensors)


@pytest.mark.parametrize(
    ("typed", "options", "complaint"),
    [
        ("K=3,GROUPS=4", {}, "GROUPS=4 must divide both C=4 and M=6"),
        ("K=3,DILATION=5", {}, "the dilated filter does not fit"),
        ("K=1x11", {}, "the 1×11 filter is larger than the padded 9×9 image"),
        ("K=3x", {}, "rows x columns"),
        ("K=3,GROUPS=1x2", {}, "GROUPS must be a whole number, not"),
        ("K=0x3", {}, "K must be from 1"),
        ("K_H=3", {}, "needs K"),
        ("K=3,RELU=1,GELU=1", {}, "at most one of RELU"),
        ("K=3,PAD=1073741824,STRIDE=1073741824", {}, "too large for the 32-bit"),
        ("K=3", {"dtype": "float16", "precision": "tf32"}, "go with the precision fp16, not tf32"),
        ("K=3", {"dtype": "int8"}, "Unknown dtype 'int8'"),
        ("K=3", {"layout": "chwn"}, "no layout chwn. Choose from nchw, nhwc"),
        ("K=3,DTYPE=bfloat16", {"dtype": "float16"}, "contradicts --dtype"),
    ],
)
def test_impossible_layer_is_named(typed, options, complaint):
    with pytest.raises(UserError, match=complaint):
        Problem.parse(CONV + typed, **options)


def test_wide_padding_takes_no_memory():
    problem = Problem.parse("conv:C=1,H=1,W=1,M=1,K=1,PAD=100000000,STRIDE=100000000")
    arrays = {"x": np.full((1, 1, 1, 1), 2.0), "w": np.full((1, 1, 1, 1), 3.0), "bias": np.ones(1)}
    assert problem.reference(arrays)["y"].tolist() == [[[[1, 1, 1], [1, 7, 1], [1, 1, 1]]]]


def test_precision_follows_the_dtype():
    problems = [Problem.parse("gemm:K=8,N=4", dtype=name) for name in ("float32", "float16", "bfloat16")]
    assert [(p.precision.name, p.bytes_moved) for p in problems] == [
        ("fp32", 192),
        ("fp16", 96),
        ("bf16", 96),
    ]
    assert len({Problem.parse("gemm:K=8,N=4", 1, "fp16"), *problems}) == 4


def test_reshaping_keeps_the_other_side_and_the_types():
    problem = Problem.parse(CONV + "K=3", dtype="float16", layout="nhwc")
    assert problem.reshaped({**problem.shape, "K": 5}).layer == CONV + "K=5,DTYPE=float16,LAYOUT=nhwc"
    assert problem.reshaped({**problem.shape, "K_W": 5}).settings["K"] == "3x5"
