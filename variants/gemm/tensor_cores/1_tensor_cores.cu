/* kernellab
op = "gemm"
idea = "The same pipeline on tensor cores: operands are rounded or split, and a warp multiplies whole tiles."
parent = "pipelined"
supports = ["BIAS", "RELU"]
include = ["mma_gemm.toml"]
define = ["K", "N", "RELU"]
when = [
  "BLOCK_ROWS <= max(N, 32) and BLOCK_COLS <= max(2 * B, 32) and BLOCK_COLS % (THREADS // 8) == 0",
  "PACKED < 2**31  # the weights' offsets are 32-bit",
]

[params]
BLOCK_ROWS = [64, 32, 128]  # a block's outputs: of N,
BLOCK_COLS = [64, 32, 128]  # and of B
WARP_ROWS = [32, 16, 64]
WARP_COLS = [32, 16, 8]
DEPTH = [32, 64]
STAGES = [4, 3, 6]

[derived]
STEPS = "ceil_div(K, DEPTH)"
BLOCKS_DOWN = "ceil_div(N, BLOCK_ROWS)"
PACKED = "BLOCKS_DOWN * BLOCK_ROWS * STEPS * DEPTH"

[workspace]
packed = "PACKED * WEIGHT_BYTES // 4"

[[prepare]]
kernel = "pack"
args = ["packed", "w"]
block = [256]
grid = ["ceil_div(PACKED, 256)"]

[[launch]]
kernel = "gemm"
args = ["y", "x", "packed", "bias", "B"]
block = ["THREADS"]
grid = ["BLOCKS_DOWN * ceil_div(B, BLOCK_COLS)"]
shared = "SHARED_BYTES"
*/
// The GEMM is computed transposed. That makes the weights its left operand, which is the larger fragment and
// can be laid out once.
#include "mma_gemm.cuh"

__global__ void pack(float* packed, const float* w) {
  pack_weights(packed, [&](int n, int k) { return n < N && k < K ? w[k * N + n] : 0; });
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
gemm(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ packed,
     const float* __restrict__ bias, int B) {
  // x is transposed on its way in: eight threads take 32 neighbouring bytes of one row.
  const int x_row = threadIdx.x / 8, x_column = threadIdx.x % 8, rows_left = B - first_column() - x_row;
  const float* x_corner = x + size_t(first_column() + x_row) * K + x_column;
  const auto transpose = [&](int step, Stage& stage) {
#pragma unroll
    for (int i = 0; i < BLOCK_COLS; i += THREADS / 8)
#pragma unroll
      for (int k = 0; k < DEPTH; k += 8)
        copy_async<4>(&stage.right[x_column + k][x_row + i], x_corner + step * DEPTH + (i * K + k),
                      i < rows_left && (K % DEPTH == 0 || step * DEPTH + x_column + k < K));
  };
  mma_gemm(packed, transpose, [&](int n, unsigned b, float sum) {
    if (b < B && n < N) y[size_t(b) * N + n] = activate(sum + bias[n]);
  });
}
