"""A header that names a host function in place of launches."""

import pytest

from tuner.compile import build
from tuner.verdict import Rejected, Status
from variants import Problem, UserError, load_variant, render

TEXT = """/* kernellab
op = "gemm"
host = "solve"
args = ["y", "x", "w", "B", "K", "N", 0.5]

[params]
T = [32, 64]
*/
#include <vector>

__global__ void one_row(float* y, const float* x, const float* w, int K, int N, float gain) {
  const int n = blockIdx.x * T + threadIdx.x;
  if (n >= N) return;
  float sum = 0;
  for (int k = 0; k < K; ++k) sum += x[k] * w[k * N + n];
  y[n] = 2 * gain * sum;
}

void solve(float* y, const float* x, const float* w, size_t B, int K, int N, double gain) {
  float* scratch;
  cudaMalloc(&scratch, B * N * sizeof(float));
  for (int b = 0; b < B; ++b) one_row<<<(N + T - 1) / T, T>>>(scratch + b * N, x + b * K, w, K, N, gain);
  cudaMemcpy(y, scratch, B * N * sizeof(float), cudaMemcpyDeviceToDevice);
  cudaFree(scratch);
}
"""
PROBLEM = Problem.parse("gemm:K=20,N=40", 3)


@pytest.fixture
def source(tmp_path):
    def edited(old="", new=""):
        assert old in TEXT
        (path := tmp_path / "rows.cu").write_text(TEXT.replace(old, new))
        return render(load_variant(path, "gemm"), PROBLEM)

    return edited


def test_its_arguments_are_held_to_the_function(source):
    with pytest.raises(Rejected, match="Entry 1 of args is a number, so that parameter of solve"):
        build(source('["y", ', "[1, "))


def test_a_header_has_a_host_function_or_launches(source):
    launch = '[[launch]]\nkernel = "one_row"\nargs = []\nblock = 1\ngrid = 1\n*/'
    with pytest.raises(UserError, match=r"`host` .* Keep one or the other"):
        source("*/", launch)


def test_the_emulator_keeps_host_code_out_of_the_tensors(emulator, source):
    verdict = emulator.check(source("cudaFree(scratch);", "y[0] = 0;"))
    assert "rows.cu:24: Host code accesses device memory" in verdict.message


def test_it_is_checked_and_timed(judge, source):
    verdict = judge.measure(source())
    assert (verdict.status, verdict.message) == (Status.OK, "")
    assert bool(verdict.timing) == bool(judge.card)


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [("b < B;", "b < B - 1;", Status.WRONG), ("/ T, T>", "/ T, 64 * T>", Status.INVALID)],
)
def test_a_mistake_in_host_code_is_found(judge, source, old, new, status):
    assert judge.check(source(old, new)).status is status
