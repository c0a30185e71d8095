/* kernellab
op = "conv"
idea = "Implicit GEMM: the im2col matrix is never stored. The pipeline gathers each step straight from x."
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
// im2col writes a matrix K * K times as large as x, only to read it back. But each of its elements is a pixel of x
// whose address follows from its row and column. So the GEMM's pipeline can fetch it from there:
//
//                                 column = (image, row, col) of an output pixel
//                               +-----------------+
//               k = (p, q, c)   |      |####|     |   matrix[k][column] =
//                               |      |    |     |     x[image][c][row * STRIDE + p - PAD][col * STRIDE + q - PAD]
//                               +-----------------+
//            +--------------+   +-----------------+
//   output   |   |####|     |   |      |tile|     |   A block computes one tile. In each step it multiplies
//   channel  |              |   |                 |   DEPTH values of k (####), while later steps are copied.
//            +--------------+   +-----------------+
//             packed weights             y
//
//   as_product.cuh     the convolution as a GEMM: packing the weights, and where a tile's outputs go in y
//   window_gather.cuh  the copy of one step from x, which is all that differs from im2col
//   tile_product.cuh   the GEMM's main loop
#include "as_product.cuh"
#include "window_gather.cuh"

__global__ void __launch_bounds__(THREADS, RESIDENT)
conv(real* __restrict__ y, const real* __restrict__ x, const real* __restrict__ packed,
     const real* __restrict__ bias, int B) {
  real sum[TILE_ROWS][TILE_COLS] = {};
  Windows windows;
  find_windows(windows, x, B);
  tile_product(sum, 0, STEPS, [&](int step, Stage& stage) {
    fetch_weights(stage, packed, step);
    gather_windows(stage, windows, step);
  });
  for_each_output(y, B, sum, [&](real& output, int m, real value) { output = activate(value + bias[m]); });
}
