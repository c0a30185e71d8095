/* kernellab
op = "conv"
idea = "Split-K without atomics: blocks write partial sums, and a second kernel adds them as a tree."
parent = "split_atomic"
supports = ["BIAS", "RELU"]
include = ["tile_product.toml", "as_product.toml", "gather.toml"]
when = [
  "TILES <= 600  # with more tiles than this, the card is full without a split",
  "SPLITS <= STEPS and TILES * SPLITS <= 1200",
]

[params]
SPLITS = [4, 2, 3, 5, 6, 7, 8, 9, 11, 12, 14, 16, 18, 22, 27, 32]

[workspace]
partial = "SPLITS * M_PADDED * COLUMNS"

[[launch]]
kernel = "conv"
args = ["partial", "x", "packed", "B", "COLUMNS"]
block = ["THREADS"]
grid = ["TILES", "SPLITS"]
shared = "SHARED_BYTES"

[[launch]]
kernel = "add_splits"
args = ["y", "partial", "bias", "B", "COLUMNS"]
block = [256]
grid = ["ceil_div(M * COLUMNS, 256)"]
*/
// Each split writes its own copy of the GEMM's result, `partial[split]`. That costs a workspace and a launch, but
// the sums are added in a fixed order, and ReLU can be applied to the total.
#include "gather.cuh"
#include "split_sum.cuh"

__global__ void __launch_bounds__(THREADS, RESIDENT)
conv(real* __restrict__ partial, const real* __restrict__ x, const real* __restrict__ packed, int B, int columns) {
  real sum[TILE_ROWS][TILE_COLS] = {};
  const int split = blockIdx.y;
  implicit_product(sum, x, packed, B, split * STEPS / SPLITS, (split + 1) * STEPS / SPLITS);
  write_partial(partial + (split * M_PADDED + first_row()) * columns + first_column(), columns, sum);
}

__global__ void add_splits(real* __restrict__ y, const real* __restrict__ partial, const real* __restrict__ bias,
                           int B, int columns) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, m = i / columns, column = i % columns;
  if (m >= M || column >= B * PIXELS) return;
  const real sum = tree_sum<SPLITS>(partial + i, M_PADDED * columns);
  y[(column / PIXELS * M + m) * PIXELS + column % PIXELS] = activate(sum + bias[m]);
}
