/* kernellab
op = "conv"
idea = "The block copies the pixels that its tile needs to shared memory, and reads them from there."
parent = "naive"
supports = ["BIAS", "RELU"]
precision = ["fp32", "fp64"]
define = ["STRIDE", "PAD", "RELU"]
when = [
  "32 <= BLOCK_X * BLOCK_Y <= 1024",
  "PATCH_BYTES <= SHARED_LIMIT  # the tile's pixels must fit in shared memory",
]

[params]
BLOCK_X = [16, 8, 32, 64]
BLOCK_Y = [16, 1, 2, 4, 8, 32]

[derived]
PATCH_BYTES = "((BLOCK_Y - 1) * STRIDE + K) * ((BLOCK_X - 1) * STRIDE + K) * REAL_BYTES"

[loads]
global = "1 + PATCH_BYTES / REAL_BYTES / (BLOCK_X * BLOCK_Y * K * K)"
shared = 1

[[launch]]
kernel = "conv"
args = ["y", "x", "w", "bias", "B", "M", "C", "H", "W", "K"]
block = ["BLOCK_X", "BLOCK_Y"]
grid = ["ceil_div(W_OUT, BLOCK_X) * ceil_div(H_OUT, BLOCK_Y) * M", "min(B, 65535)", "ceil_div(B, 65535)"]
shared = "PATCH_BYTES"
*/
#include "tile.cuh"

__global__ void __launch_bounds__(BLOCK_X * BLOCK_Y)
conv(real* y, const real* x, const real* w, const real* bias,
     int B, int M, int C, int H, int W, int K) {
  // The pixels under the tile, and the halo that the filter reaches beyond it.
  extern __shared__ real patch[];
  const int patch_h = (BLOCK_Y - 1) * STRIDE + K, patch_w = (BLOCK_X - 1) * STRIDE + K;

  const Tile tile(BLOCK_Y, BLOCK_X, H, W, K);
  const int row = tile.top + threadIdx.y, column = tile.left + threadIdx.x;
  if (tile.b >= B) return;  // threads beyond the output's edge stay, to help with the copy

  real sum = bias[tile.m];
  for (int c = 0; c < C; ++c) {
    const real* channel = x + (size_t(tile.b) * C + c) * H * W;
    for (int i = threadIdx.y; i < patch_h; i += BLOCK_Y)
      for (int j = threadIdx.x; j < patch_w; j += BLOCK_X)
        patch[i * patch_w + j] = pixel(channel, H, W, tile.top * STRIDE + i - PAD, tile.left * STRIDE + j - PAD);
    __syncthreads();  // the patch is whole

    const real* window = patch + threadIdx.y * STRIDE * patch_w + threadIdx.x * STRIDE;
    const real* filter = w + (size_t(tile.m) * C + c) * K * K;
    for (int p = 0; p < K; ++p)
      for (int q = 0; q < K; ++q) sum += window[p * patch_w + q] * filter[p * K + q];
    __syncthreads();  // everyone has finished with it
  }
  if (tile.has(row, column)) y[tile.index(M, row, column)] = activate(sum);
}
