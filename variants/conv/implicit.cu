/* kernellab
op = "conv"
idea = "The same product with no matrix in memory: the pipeline gathers each step straight from the images."
parent = "im2col"
supports = ["BIAS", "RELU"]
include = ["tile_product.toml", "as_product.toml", "gather.toml"]

[[launch]]
kernel = "conv"
args = ["y", "x", "packed", "bias", "B"]
block = ["THREADS"]
grid = ["TILES"]
shared = "SHARED_BYTES"
*/
#include "gather.cuh"

__global__ void __launch_bounds__(THREADS, RESIDENT)
conv(real* __restrict__ y, const real* __restrict__ x, const real* __restrict__ packed,
     const real* __restrict__ bias, int B) {
  real sum[TILE_ROWS][TILE_COLS] = {};
  implicit_product(sum, x, packed, B, 0, STEPS);
  for_each_output(y, B, sum, [&](real& output, int m, real value) { output = activate(value + bias[m]); });
}
