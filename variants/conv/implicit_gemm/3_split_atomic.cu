/* kernellab
op = "conv"
idea = "Split-K, for too few tiles to fill the card: blocks share a tile's sum, and add to y atomically."
parent = "implicit"
supports = ["BIAS", "RELU"]
include = ["tile_product.toml", "as_product.toml", "gather.toml"]
when = [
  "not RELU  # no block sees a whole sum to apply ReLU to",
  "TILES <= 600  # with more tiles than this, the card is full without a split",
  "SPLITS <= STEPS and TILES * SPLITS <= 1200",
]

[params]
SPLITS = [4, 2, 3, 5, 6, 7, 8, 9, 11, 12, 14, 16, 18, 22, 27, 32]

[[launch]]
kernel = "conv"
args = ["y", "x", "packed", "bias", "B"]
block = ["THREADS"]
grid = ["TILES", "SPLITS"]
shared = "SHARED_BYTES"
clear = ["y"]
*/
// At a small batch the GEMM has fewer tiles than the card has multiprocessors, but k is long. So SPLITS blocks
// compute the same tile, each over its own range of k:
//
//   k:  | blockIdx.y = 0 | blockIdx.y = 1 | ... | SPLITS - 1 |      y = 0, then y += each block's sum
#include "gather.cuh"

__global__ void __launch_bounds__(THREADS, RESIDENT)
conv(real* __restrict__ y, const real* __restrict__ x, const real* __restrict__ packed,
     const real* __restrict__ bias, int B) {
  real sum[TILE_ROWS][TILE_COLS] = {};
  const int split = blockIdx.y;
  implicit_product(sum, x, packed, B, split * STEPS / SPLITS, (split + 1) * STEPS / SPLITS);
  // The blocks arrive in any order, so the last bits of y differ from run to run.
  for_each_output(y, B, sum, [&](real& output, int m, real value) {
    atomicAdd(&output, split == 0 ? value + bias[m] : value);
  });
}
