"""The classes tf32, tf32x3 and fp16: their kernels, what tells them apart, and their peers."""

from dataclasses import replace

import numpy as np
import pytest

from experiments.layers import find_problem
from tuner import Status
from tuner.compile import nvrtc
from tuner.timing.ceilings import Ceilings
from variants import Problem, load_variant, render

# A right kernel's error is well inside its tolerance. In tf32 and fp16 it shows that operands were rounded.
ERRORS = {"tf32": (1e-4, 6e-4), "fp16": (1e-4, 6e-4), "tf32x3": (0, 6e-6)}
RAGGED = "conv:C=5,H=13,W=9,M=37,K=3,STRIDE=2,PAD=2,BIAS=1,RELU=1"

each_class = pytest.mark.parametrize("precision", ERRORS)


def source_for(judge, problem, changes=None, name="tensor_cores"):
    if judge.arch.number < 80:
        pytest.skip("this card has no tf32")
    variant = load_variant(name, problem.operation.name)
    config = variant.space(problem, judge.arch).default().replace(changes or {})
    return render(variant, problem, config, judge.arch)


def in_class(source, precision):
    """The same code, entered in a class that it was not written for."""
    return replace(source, problem=Problem.parse(source.problem.layer, source.problem.batch, precision))


def assert_right(verdict, precision):
    assert verdict.status is Status.OK, verdict
    least, most = ERRORS[precision]
    assert least < verdict.rel_error < most


@each_class
@pytest.mark.parametrize(
    ("layer", "batch", "changes"),
    [
        (RAGGED, 3, {}),
        ("conv:C=3,H=9,W=8,M=190,K=2", 2, {"BLOCK_ROWS": 96, "WARP_ROWS": 48, "WARP_COLS": 32, "STAGES": 2}),
        # Here tf32x3 would be past 1e-5 if the tensor cores kept the total.
        ("conv:C=448,H=5,W=5,M=16,K=3", 1, {"BLOCK_COLS": 64, "WARP_COLS": 32, "DEPTH": 16}),
        ("gemm:K=75,N=100,BIAS=1,RELU=1", 67, {}),
    ],
    ids=["ragged", "two blocks of maps", "4032 terms", "gemm"],
)
def test_right_on_awkward_shapes(judge, precision, layer, batch, changes):
    source = source_for(judge, Problem.parse(layer, batch, precision), changes)
    assert_right(judge.check(source), precision)


@each_class
@pytest.mark.parametrize(
    ("layer", "changes"),
    [
        ("conv:C=1,H=29,W=20,M=3,K=7,BIAS=1", {"FOLD": 4, "DOWN": 3, "STACK": 2, "WARPS": 2}),
        ("conv:C=3,H=15,W=18,M=7,K=8,PAD=3,STRIDE=2", {"FOLD": 2, "DOWN": 2, "STACK": 1, "WARPS": 2}),
        ("conv:C=9,H=13,W=17,M=19,K=7,RELU=1", {"FOLD": 1, "DOWN": 4, "STACK": 2, "WARPS": 3}),
    ],
    ids=["four rows in a tile", "full filter rows and a stride", "the longest sum of tf32x3"],
)
def test_strips_are_right_however_a_tile_is_filled(judge, precision, layer, changes):
    source = source_for(judge, Problem.parse(layer, 2, precision), changes, "tensor_strips")
    assert_right(judge.check(source), precision)


def test_fp16_rounds_and_multiplies_as_numpy_does(judge, tmp_path):
    """Ties, subnormals and overflow. The kernel gives the right ReLU only if each comes back exactly."""
    generator = np.random.default_rng(0)
    edges = [
        0,
        2**-25,
        1.5 * 2**-24,
        2**-14 - 2**-26,
        1 + 2**-11,
        1 + 3 * 2**-11,
        65504,
        65519.9,
        65520,
        -1e9,
    ]
    values = np.float32([*edges, *generator.normal(size=54) * 2.0 ** generator.integers(-26, 15, 54)])
    with np.errstate(over="ignore"):
        halves = values.astype(np.float16)

    def listed(array):
        return ", ".join(map(str, array.view(f"u{array.itemsize}")))

    (path := tmp_path / "rounding.cu").write_text(f"""/* kernellab
        op = "relu"
        precision = "fp16"
        launch = {{ kernel = "relu", args = ["y", "x"], block = [32], grid = [1] }}
        */
        #include "mma.cuh"
        __global__ void relu(float* y, const float* x) {{
          const unsigned given[] = {{{listed(values)}}}, halves[] = {{{listed(halves)}}};
          const unsigned widened[] = {{{listed(halves.astype(np.float32))}}};
          int misses = 0;
          for (int i = 0; i < 64; ++i) {{
            const unsigned pair = round_to_fp16_pair(0, __uint_as_float(given[i])), one = 0x3c00 << 16;
            float sum[4] = {{}};  // a single term: the value times one
            mma_16x8x16(sum, {{lane_member() ? 0 : pair, 0, 0, 0}}, {{one, 0}});
            misses += pair != halves[i] << 16 || sum[0] != __uint_as_float(widened[i]);
          }}
          y[threadIdx.x] = max(x[threadIdx.x], 0.0f) + misses;
        }}""")
    if judge.arch.number < 80:
        pytest.skip("this card lacks the instruction")
    verdict = judge.check(render(load_variant(path), Problem.parse("relu:N=32", 1, "fp16"), arch=judge.arch))
    assert verdict.status is Status.OK, verdict


@pytest.mark.parametrize(
    ("precision", "floor_us"), [("fp32", 600), ("fp64", 1200), ("tf32", 120), ("tf32x3", 360), ("fp16", 100)]
)
def test_each_class_has_its_own_floor(precision, floor_us):
    ceilings = Ceilings(10, 5, 2, 1, 1, 1, 1, tf32_flops=50, fp16_flops=100)
    assert ceilings.floor_of(6000, 200, precision) == floor_us


def test_floor_is_that_of_memory_where_tensor_cores_were_not_measured():
    assert Ceilings(10, 5, 2, 1, 1, 1, 1).floor_of(6000, 200, "tf32") == 100


def test_tf32_kernel_fails_the_tolerance_of_tf32x3(judge):
    verdict = judge.check(in_class(source_for(judge, Problem.parse(RAGGED, 3, "tf32")), "tf32x3"))
    assert verdict.status is Status.WRONG
    assert "reduced precision" in verdict.message


@pytest.mark.skipif(not nvrtc.version(), reason="NVRTC is not installed")
def test_tensor_cores_are_refused_in_fp32_however_accurate(judge):
    verdict = judge.check(in_class(source_for(judge, Problem.parse(RAGGED, 3, "tf32x3")), "fp32"))
    assert verdict.status is Status.INVALID
    assert "tensor cores" in verdict.message


@pytest.mark.gpu
@each_class
@pytest.mark.parametrize("layer", ["alexnet.conv1", "alexnet.conv4"])
def test_right_on_alexnet(gpu, layer, precision):
    assert_right(gpu.check(source_for(gpu, find_problem(layer, 8, precision))), precision)


def test_fp16_weights_count_at_half_their_size():
    """Otherwise a kernel that streams its packed weights would be too fast to be believed."""
    moved = {name: Problem.parse("gemm:K=100,N=10", 1, name).bytes_moved for name in ("tf32", "fp16")}
    assert moved == {"tf32": 4 * (100 + 10) + 4 * 1010, "fp16": 4 * (100 + 10) + 2 * 1010}
