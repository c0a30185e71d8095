"""16-bit arithmetic gets the tolerance that it needs, and no more."""

import pytest

from tuner import Status
from variants import Problem, load_variant, render

KERNEL = """/* kernellab
op = "gemm"
dtype = ["float16", "bfloat16"]

[[launch]]
kernel = "gemm"
args = ["y", "x", "w", "K", "N"]
block = ["N"]
grid = ["B"]
*/
__global__ void gemm(real* y, const real* x, const real* w, int K, int N) {
  const int b = blockIdx.x, n = threadIdx.x;
  Sum sum = 0.f;
  for (int k = 0; k < TERMS; k++) sum += Sum(x[b * K + k]) * Sum(w[k * N + n]);
  y[b * N + n] = float(sum) * FACTOR;
}
"""


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("sum_type", "length", "terms", "factor", "status"),
    [
        ("float", 2048, "K", "1", Status.OK),
        ("real", 2048, "K", "1", Status.OK),
        ("float", 2048, "K - 1", "1", Status.WRONG),
        ("float", 2048, "K", "1.01f", Status.WRONG),
        ("real", 128, "K - 1", "1", Status.WRONG),
    ],
)
def test_rounding_passes_and_mistakes_do_not(judge, tmp_path, dtype, sum_type, length, terms, factor, status):
    text = KERNEL.replace("Sum", sum_type).replace("TERMS", terms).replace("FACTOR", factor)
    (path := tmp_path / "mine.cu").write_text(text)
    problem = Problem.parse(f"gemm:K={length},N=32", 8, dtype=dtype)
    verdict = judge.check(render(load_variant(path), problem, arch=judge.arch), varied=True)
    assert verdict.status is status, verdict.message
    if status is Status.OK:  # only the sum in 16 bits needs more than the tensors' own tolerance
        assert (verdict.rel_error > problem.tolerance) == (sum_type == "real")
