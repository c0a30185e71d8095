/* kernellab
op = "conv"
idea = "One thread for each output element; every read goes to global memory."
supports = ["BIAS", "RELU"]
precision = ["fp32", "fp64"]
define = ["STRIDE", "PAD", "RELU"]
when = ["32 <= BLOCK_X * BLOCK_Y <= 1024"]

[params]
BLOCK_X = [16, 8, 32, 64]
BLOCK_Y = [16, 1, 2, 4, 8, 32]

[loads]
global = 2

[[launch]]
kernel = "conv"
args = ["y", "x", "w", "bias", "B", "M", "C", "H", "W", "K"]
block = ["BLOCK_X", "BLOCK_Y"]
grid = ["ceil_div(W_OUT, BLOCK_X) * ceil_div(H_OUT, BLOCK_Y) * M", "min(B, 65535)", "ceil_div(B, 65535)"]
*/
#include "tile.cuh"

__global__ void __launch_bounds__(BLOCK_X * BLOCK_Y)
conv(real* y, const real* x, const real* w, const real* bias,
     int B, int M, int C, int H, int W, int K) {
  const Tile tile(BLOCK_Y, BLOCK_X, H, W, K);
  const int row = tile.top + threadIdx.y, column = tile.left + threadIdx.x;
  if (tile.b >= B || !tile.has(row, column)) return;

  real sum = bias[tile.m];
  for (int c = 0; c < C; ++c) {
    const real* channel = x + (size_t(tile.b) * C + c) * H * W;
    const real* filter = w + (size_t(tile.m) * C + c) * K * K;
    for (int p = 0; p < K; ++p)
      for (int q = 0; q < K; ++q) {
        const int i = row * STRIDE + p - PAD, j = column * STRIDE + q - PAD;
        // Without padding, the filter never leaves the image.
        sum += (PAD ? pixel(channel, H, W, i, j) : channel[size_t(i) * W + j]) * filter[p * K + q];
      }
  }
  y[tile.index(M, row, column)] = activate(sum);
}
