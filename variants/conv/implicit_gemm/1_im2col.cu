/* kernellab
op = "conv"
idea = "Write every window out as a column of a matrix; the layer is then one tiled GEMM."
parent = "naive"
supports = ["BIAS", "RELU"]
include = ["tile_product.toml", "as_product.toml"]
when = ["STEPS * DEPTH * COLUMNS <= 2**30  # the matrix of windows may take 2^30 elements"]

[workspace]
matrix = "STEPS * DEPTH * COLUMNS"

[[launch]]
kernel = "unfold"
args = ["matrix", "x", "B", "COLUMNS"]
block = [128]
grid = ["ceil_div(COLUMNS, 128)", "STEPS"]

[[launch]]
kernel = "conv"
args = ["y", "matrix", "packed", "bias", "B", "COLUMNS"]
block = ["THREADS"]
grid = ["TILES"]
shared = "SHARED_BYTES"
*/
// An output is the dot product of a filter with the window of pixels under it. Write each window as a column,
// and the layer is y = weights * matrix. With one channel and K = 2:
//
//   a b c        a b d e
//   d e f   ->   b c e f        one column for each output pixel,
//   g h i        d e g h        one row for each tap and input channel
//                e f h i
//
// A GEMM reuses its operands well whatever the layer's shape. The price is writing and reading the matrix.
#include "as_product.cuh"

// A thread writes DEPTH rows of one column. The matrix is K * K times as large as x.
__global__ void unfold(real* __restrict__ matrix, const real* __restrict__ x, int B, int columns) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  if (column >= columns) return;
  const Window window(x, column, B);
#pragma unroll
  for (int i = 0; i < DEPTH; ++i) {
    const unsigned k = blockIdx.y * DEPTH + i;
    matrix[size_t(k) * columns + column] = k < TERMS && window.has(k / C) ? *window.at(k / C, k % C) : 0;
  }
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
conv(real* __restrict__ y, const real* __restrict__ matrix, const real* __restrict__ packed,
     const real* __restrict__ bias, int B, int columns) {
  real sum[TILE_ROWS][TILE_COLS] = {};
  tile_product(sum, 0, STEPS, [&](int step, Stage& stage) {
    fetch_weights(stage, packed, step);
    copy_rows<BLOCK_COLS>(stage.right, matrix + size_t(step) * DEPTH * columns + first_column(), columns);
  });
  for_each_output(y, B, sum, [&](real& output, int m, real value) { output = activate(value + bias[m]); });
}
