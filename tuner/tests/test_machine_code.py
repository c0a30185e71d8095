"""The key of a record follows what the card runs, and no name."""

import pytest

from tuner.compile import build
from variants import Problem, load_variant, render
from variants.cards import Architecture

PROBLEM = Problem.parse("gemm:N=8,K=8", batch=8)
TEXT = """\
/* kernellab
op = "gemm"
[workspace]
scratch = 64
[[launch]]
kernel = "first"
args = ["scratch", "x", 3]
block = [64]
grid = [1]
constants = { weights = "w" }
[[launch]]
kernel = "second"
args = ["y", "scratch"]
block = [64]
grid = [2]
shared = 0
*/
__constant__ float weights[64];
__constant__ float factors[2] = {1.5f, 2.5f};
__device__ float table[2] = {4.5f, 5.5f};
__device__ float inner[2] = {6.5f, 7.5f};
__device__ float* outer = inner;
struct Pair { float a, b; };
__device__ __noinline__ Pair split(float v) { return {v, v * 8.5f}; }
__global__ void __launch_bounds__(64) first(float* to, const float* x, int n) {
  __shared__ float tile[64];
  tile[threadIdx.x] = x[threadIdx.x] * weights[threadIdx.x] * factors[threadIdx.x % 2];
  __syncthreads();
  to[threadIdx.x] = split(tile[n]).b + table[n % 2] + outer[n % 2];
}
__global__ void second(float* y, const float* from) { y[threadIdx.x] = from[threadIdx.x]; }
"""


def key(folder, text, arch):
    (path := folder / f"v{len(list(folder.iterdir()))}.cu").write_text(text)
    return build(render(load_variant(path), PROBLEM, arch=Architecture.named(arch))).identity


@pytest.mark.parametrize("arch", [75, 90])
def test_names_and_dead_code_leave_the_key(tmp_path, arch):
    renamed = TEXT + "__global__ void never_launched(float* y) { *y = 1; }\n"
    for name in (
        "first",
        "second",
        "scratch",
        "weights",
        "factors",
        "table",
        "inner",
        "Pair",
        "split",
        "tile",
    ):
        renamed = renamed.replace(name, f"my_{name}")
    assert key(tmp_path, renamed, arch) == key(tmp_path, TEXT, arch)


@pytest.mark.parametrize("arch", [75, 90])
def test_all_that_the_card_sees_changes_the_key(tmp_path, arch):
    edits = [
        ("] * weights", "] + weights"),
        ("2.5f", "2.25f"),
        ("5.5f", "5.25f"),
        ("7.5f", "7.25f"),
        ("8.5f", "8.25f"),
        ("tile[64]", "tile[128]"),
        ("bounds__(64)", "bounds__(128)"),
        ("grid = [2]", "grid = [3]"),
        ("shared = 0", "shared = 16"),
        ('"x", 3', '"x", 4'),
        ('"x", 3', '"w", 3'),
        ("scratch = 64", "scratch = 128"),
        ("shared = 0", 'clear = ["y"]'),
    ]
    keys = [key(tmp_path, TEXT.replace(old, new), arch) for old, new in [("", ""), *edits]]
    assert len(set(keys)) == len(keys)
