/* kernellab
op = "gemm"
idea = "Each thread keeps a tile of outputs in registers, so that a few reads feed many multiplications."
parent = "shared"
supports = ["BIAS", "RELU"]
precision = ["fp32", "fp64"]
define = ["RELU"]
coarsening = "TILE_ROWS * TILE_COLS"
when = [
  "32 <= BLOCK_X * BLOCK_Y <= 512",
  "ROWS <= max(2 * B, 8)",
  "DEPTH * (ROWS + COLS) * REAL_BYTES <= 49152",
]

[params]
BLOCK_X = [16, 8, 32, 64]
BLOCK_Y = [8, 1, 2, 4, 16, 32]
DEPTH = [32, 16, 64]
TILE_ROWS = [4, 1, 2, 8]
TILE_COLS = [2, 1, 4, 8]

[derived]
ROWS = "BLOCK_Y * TILE_ROWS"
COLS = "BLOCK_X * TILE_COLS"

[loads]
global = "1 / COLS + 1 / ROWS"
shared = "0.25 / TILE_COLS + 1 / TILE_ROWS"

[[launch]]
kernel = "gemm"
args = ["y", "x", "w", "bias", "B", "K", "N"]
block = ["BLOCK_X", "BLOCK_Y"]
grid = ["ceil_div(B, ROWS) * ceil_div(N, COLS)"]
*/
#include "common.cuh"

__global__ void __launch_bounds__(BLOCK_X * BLOCK_Y)
gemm(real* y, const real* x, const real* w, const real* bias, int B, int K, int N) {
  __shared__ real x_tile[ROWS][DEPTH], w_tile[DEPTH][COLS];
  const int blocks_down = (B + ROWS - 1) / ROWS;
  // The thread's first output. Its others are BLOCK_Y rows and BLOCK_X columns apart.
  const size_t b = blockIdx.x % blocks_down * ROWS + threadIdx.y;
  const size_t n = blockIdx.x / blocks_down * COLS + threadIdx.x;

  real sum[TILE_ROWS][TILE_COLS] = {};
  for (size_t first = 0; first < K; first += DEPTH) {
    for (int k = threadIdx.x; k < DEPTH; k += BLOCK_X)
      for (int i = 0; i < ROWS; i += BLOCK_Y)
        x_tile[threadIdx.y + i][k] = b + i < B && first + k < K ? x[(b + i) * K + first + k] : 0;
    for (int k = threadIdx.y; k < DEPTH; k += BLOCK_Y)
      for (int j = 0; j < COLS; j += BLOCK_X)
        w_tile[k][threadIdx.x + j] = n + j < N && first + k < K ? w[(first + k) * N + n + j] : 0;
    __syncthreads();  // the tiles are whole

#pragma unroll 8
    for (int k = 0; k < DEPTH; ++k)
#pragma unroll
      for (int i = 0; i < TILE_ROWS; ++i)
#pragma unroll
        for (int j = 0; j < TILE_COLS; ++j)
          sum[i][j] += x_tile[threadIdx.y + i * BLOCK_Y][k] * w_tile[k][threadIdx.x + j * BLOCK_X];
    __syncthreads();  // everyone has finished with them
  }
#pragma unroll
  for (int i = 0; i < TILE_ROWS; ++i)
#pragma unroll
    for (int j = 0; j < TILE_COLS; ++j) {
      const size_t row = b + i * BLOCK_Y, column = n + j * BLOCK_X;
      if (row < B && column < N) y[row * N + column] = activate(sum[i][j] + bias[column]);
    }
}
