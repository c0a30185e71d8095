/* kernellab
op = "conv"
idea = "Each thread computes several outputs, one below the other, so that one read serves them all."
parent = "unrolled"
supports = ["BIAS", "RELU"]
precision = ["fp32", "fp64"]
define = ["K", "STRIDE", "PAD", "RELU"]
coarsening = "COARSEN"
when = [
  "32 <= BLOCK_X * BLOCK_Y <= 1024",
  "TILE_H <= max(2 * H_OUT, 16)",
  "PATCH_BYTES <= SHARED_LIMIT  # the tile's pixels must fit in shared memory",
  "WEIGHTS * REAL_BYTES <= 65536  # the weights must fit in the 64 KB of constant memory",
]

[params]
BLOCK_X = [16, 8, 32, 64]
BLOCK_Y = [4, 1, 2, 8, 16, 32]
COARSEN = [4, 1, 2, 3, 5, 6, 9, 10, 12, 16, 20]

[derived]
WEIGHTS = "M * C * K * K"
TILE_H = "BLOCK_Y * COARSEN"
PATCH_BYTES = "((TILE_H - 1) * STRIDE + K) * ((BLOCK_X - 1) * STRIDE + K) * REAL_BYTES"

[loads]
global = "PATCH_BYTES / REAL_BYTES / (BLOCK_X * TILE_H * K * K)"
shared = "min(1, ((COARSEN - 1) * STRIDE + K) / (COARSEN * K))"

[[launch]]
kernel = "conv"
args = ["y", "x", "bias", "B", "M", "C", "H", "W"]
block = ["BLOCK_X", "BLOCK_Y"]
grid = ["ceil_div(W_OUT, BLOCK_X) * ceil_div(H_OUT, TILE_H) * M", "min(B, 65535)", "ceil_div(B, 65535)"]
shared = "PATCH_BYTES"
constants = { filters = "w" }
*/
#include "tile.cuh"

__constant__ real filters[WEIGHTS];

__global__ void __launch_bounds__(BLOCK_X * BLOCK_Y)
conv(real* __restrict__ y, const real* __restrict__ x, const real* __restrict__ bias,
     int B, int M, int C, int H, int W) {
  // The pixels under the tile, and the halo that the filter reaches beyond it.
  extern __shared__ real patch[];
  constexpr int patch_h = (TILE_H - 1) * STRIDE + K, patch_w = (BLOCK_X - 1) * STRIDE + K;

  const Tile tile(TILE_H, BLOCK_X, H, W, K);
  const int row = tile.top + threadIdx.y * COARSEN, column = tile.left + threadIdx.x;
  if (tile.b >= B) return;  // threads beyond the output's edge stay, to help with the copy

  real sum[COARSEN];
#pragma unroll
  for (int r = 0; r < COARSEN; ++r) sum[r] = bias[tile.m];
  for (int c = 0; c < C; ++c) {
    const real* channel = x + (size_t(tile.b) * C + c) * H * W;
    for (int i = threadIdx.y; i < patch_h; i += BLOCK_Y)
      for (int j = threadIdx.x; j < patch_w; j += BLOCK_X)
        patch[i * patch_w + j] = pixel(channel, H, W, tile.top * STRIDE + i - PAD, tile.left * STRIDE + j - PAD);
    __syncthreads();  // the patch is whole

    const real* window = patch + threadIdx.y * COARSEN * STRIDE * patch_w + threadIdx.x * STRIDE;
    const real* filter = filters + (tile.m * C + c) * K * K;
    // The outputs' windows overlap, and the compiler reads each pixel of a column only once.
#pragma unroll
    for (int q = 0; q < K; ++q)
#pragma unroll
      for (int p = 0; p < K; ++p)
#pragma unroll
        for (int r = 0; r < COARSEN; ++r) sum[r] += window[(r * STRIDE + p) * patch_w + q] * filter[p * K + q];
    __syncthreads();  // everyone has finished with it
  }
#pragma unroll
  for (int r = 0; r < COARSEN; ++r)
    if (tile.has(row + r, column)) y[tile.index(M, row + r, column)] = activate(sum[r]);
}
