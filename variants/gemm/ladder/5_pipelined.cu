/* kernellab
op = "gemm"
idea = "Vector reads, and a pipeline that copies the next tiles while this one is multiplied; k may be split."
parent = "registers"
supports = ["BIAS", "RELU"]
include = ["tile_product.toml"]
define = ["K", "N", "RELU"]
when = [
  "BLOCK_ROWS <= max(2 * B, 16) and BLOCK_COLS <= max(2 * N, 64)",
  "BLOCK_ROWS % (THREADS // 8) == 0",
  "SPLITS == 1 or (SPLITS <= STEPS and TILES * SPLITS <= 1200)",
]

[params]
SPLITS = [1, 2, 4, 8, 16, 32]

[derived]
STEPS = "ceil_div(K, DEPTH)"
N_PADDED = "round_up(N, BLOCK_COLS)"
TILES = "ceil_div(B, BLOCK_ROWS) * (N_PADDED // BLOCK_COLS)"

[workspace]
packed = "STEPS * DEPTH * N_PADDED"
partial = "SPLITS * TILES * BLOCK_ROWS * BLOCK_COLS if SPLITS > 1 else 1"

[[prepare]]
kernel = "pack"
args = ["packed", "w"]
block = [256]
grid = ["ceil_div(N_PADDED, 256)", "STEPS"]

[[launch]]
kernel = "gemm"
args = ["y", "partial", "x", "packed", "bias", "B"]
block = ["THREADS"]
grid = ["TILES", "SPLITS"]
shared = "SHARED_BYTES"

[[launch]]
only_if = "SPLITS > 1"
kernel = "add_splits"
args = ["y", "partial", "bias", "B"]
block = [256]
grid = ["ceil_div(B * N_PADDED, 256)"]
*/
// `registers` waits for each tile to arrive before it multiplies. Here tile_product.cuh keeps STAGES - 1 steps in
// flight, and this file says only where a step comes from and where the sums go. With few tiles, SPLITS blocks
// share each tile's range of k (split-K), and `add_splits` adds their partial sums.
#include "dependent_launch.cuh"
#include "split_sum.cuh"

// Pads w with zeros to whole tiles, so that its copies need no tests.
__global__ void pack(real* packed, const real* w) {
  const size_t n = blockIdx.x * blockDim.x + threadIdx.x;
  for (size_t k = blockIdx.y * DEPTH; k < (blockIdx.y + 1) * DEPTH && n < N_PADDED; ++k)
    packed[k * N_PADDED + n] = k < K && n < N ? w[k * N + n] : 0;
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
gemm(real* __restrict__ y, real* __restrict__ partial, const real* __restrict__ x,
     const real* __restrict__ packed, const real* __restrict__ bias, int B) {
  await_previous_kernel(packed, bias);
  const int blocks_down = (B + BLOCK_ROWS - 1) / BLOCK_ROWS, split = blockIdx.y;
  const int top = blockIdx.x % blocks_down * BLOCK_ROWS, left = blockIdx.x / blocks_down * BLOCK_COLS;
  // x is transposed on its way in: eight threads take 32 neighbouring bytes of one row.
  const int x_row = threadIdx.x / 8, x_column = threadIdx.x % 8;
  const real* x_corner = x + size_t(top + x_row) * K + x_column;

  real sum[TILE_ROWS][TILE_COLS] = {};
  tile_product(sum, split * STEPS / SPLITS, (split + 1) * STEPS / SPLITS, [&](int step, Stage& stage) {
    copy_rows<BLOCK_COLS>(stage.right, packed + size_t(step) * DEPTH * N_PADDED + left, N_PADDED);
#pragma unroll
    for (int i = 0; i < BLOCK_ROWS; i += THREADS / 8)
#pragma unroll
      for (int k = 0; k < DEPTH; k += 8)
        copy_async<sizeof(real)>(&stage.left[x_column + k][x_row + i], x_corner + step * DEPTH + (i * K + k),
                                 top + x_row + i < B && (K % DEPTH == 0 || step * DEPTH + x_column + k < K));
  });

  if (SPLITS > 1)
    return write_partial(partial + (split * blocks_down * BLOCK_ROWS + top) * N_PADDED + left, N_PADDED, sum);
  constexpr int width = N % 4 ? 1 : 4;
#pragma unroll
  for (int i = 0; i < TILE_ROWS; ++i)
#pragma unroll
    for (int j = 0; j < TILE_COLS; j += width) {
      const int b = top + row_of(i), n = left + column_of(j);
      if (b >= B || n >= N) continue;
      Vector<width> outputs = load<width>(bias + n);
#pragma unroll
      for (int v = 0; v < width; ++v) outputs.at[v] = activate(outputs.at[v] + sum[i][j + v]);
      store(y + size_t(b) * N + n, outputs);
    }
}

__global__ void add_splits(real* __restrict__ y, const real* __restrict__ partial, const real* __restrict__ bias,
                           int B) {
  await_previous_kernel(nullptr, bias);
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, b = i / N_PADDED, n = i % N_PADDED;
  const size_t split_size = size_t((B + BLOCK_ROWS - 1) / BLOCK_ROWS) * BLOCK_ROWS * N_PADDED;
  if (b < B && n < N) y[b * N + n] = activate(tree_sum<SPLITS>(partial + i, split_size) + bias[n]);
}
