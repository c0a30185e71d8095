/* kernellab
op = "gemm"
idea = "The block copies a tile of x and a tile of w to shared memory, where each value is used many times."
parent = "coalesced"
supports = ["BIAS", "RELU"]
precision = ["fp32", "fp64"]
define = ["RELU"]
when = ["32 <= BLOCK_X * BLOCK_Y <= 1024", "DEPTH * (BLOCK_X + BLOCK_Y) * REAL_BYTES <= 49152"]

[params]
BLOCK_X = [16, 8, 32, 64]
BLOCK_Y = [16, 1, 2, 4, 8, 32]
DEPTH = [32, 16, 64]

[loads]
global = "1 / BLOCK_X + 1 / BLOCK_Y"
shared = 1.25  # the compiler reads x four at a time

[[launch]]
kernel = "gemm"
args = ["y", "x", "w", "bias", "B", "K", "N"]
block = ["BLOCK_X", "BLOCK_Y"]
grid = ["ceil_div(B, BLOCK_Y) * ceil_div(N, BLOCK_X)"]
*/
#include "common.cuh"

__global__ void __launch_bounds__(BLOCK_X * BLOCK_Y)
gemm(real* y, const real* x, const real* w, const real* bias, int B, int K, int N) {
  __shared__ real x_tile[BLOCK_Y][DEPTH], w_tile[DEPTH][BLOCK_X];
  const int blocks_down = (B + BLOCK_Y - 1) / BLOCK_Y;
  const size_t b = blockIdx.x % blocks_down * BLOCK_Y + threadIdx.y;
  const size_t n = blockIdx.x / blocks_down * BLOCK_X + threadIdx.x;

  real sum = 0;
  for (size_t first = 0; first < K; first += DEPTH) {
    for (int k = threadIdx.x; k < DEPTH; k += BLOCK_X)
      x_tile[threadIdx.y][k] = b < B && first + k < K ? x[b * K + first + k] : 0;
    for (int k = threadIdx.y; k < DEPTH; k += BLOCK_Y)
      w_tile[k][threadIdx.x] = n < N && first + k < K ? w[(first + k) * N + n] : 0;
    __syncthreads();  // the tiles are whole

#pragma unroll
    for (int k = 0; k < DEPTH; ++k) sum += x_tile[threadIdx.y][k] * w_tile[k][threadIdx.x];
    __syncthreads();  // everyone has finished with them
  }
  if (b < B && n < N) y[b * N + n] = activate(sum + bias[n]);
}
