/* kernellab
op = "gemm"
idea = "One thread for each output element; neighbouring threads take neighbouring rows."
supports = ["BIAS", "RELU"]
precision = ["fp32", "fp64"]
define = ["RELU"]
when = ["32 <= BLOCK_X * BLOCK_Y <= 1024"]

[params]
BLOCK_X = [16, 8, 32, 64]
BLOCK_Y = [16, 1, 2, 4, 8, 32]

[loads]
global = "1 + min(B, BLOCK_X, 32)  # each row that a warp reads is a load of its own"

[[launch]]
kernel = "gemm"
args = ["y", "x", "w", "bias", "B", "K", "N"]
block = ["BLOCK_X", "BLOCK_Y"]
grid = ["ceil_div(B, BLOCK_X) * ceil_div(N, BLOCK_Y)"]
*/
#include "common.cuh"

__global__ void __launch_bounds__(BLOCK_X * BLOCK_Y)
gemm(real* y, const real* x, const real* w, const real* bias, int B, int K, int N) {
  const int blocks_down = (B + BLOCK_X - 1) / BLOCK_X;
  const size_t b = blockIdx.x % blocks_down * BLOCK_X + threadIdx.x;
  const size_t n = blockIdx.x / blocks_down * BLOCK_Y + threadIdx.y;
  if (b >= B || n >= N) return;

  real sum = bias[n];
  for (size_t k = 0; k < K; ++k) sum += x[b * K + k] * w[k * N + n];
  y[b * N + n] = activate(sum);
}
