// With one input channel, a layer is limited by writing its outputs, and memory must never be left idle. The blocks of
// winograd_1d all read, then all compute, then all write, until they drift apart. Here there is no shared memory and
// no barrier. A thread transforms the columns under its own tile, keeps their points in registers, and writes one
// output channel after another. Its neighbour transforms K - 1 of the same columns again.
//
// The weights are in constant memory, and a warp reads each once for all its lanes. While a block computes, it has L2
// fetch the pixels of a later one.

/* kernellab
op = "conv"
idea = "Winograd in registers alone: no barrier, and L2 fetches ahead, so that memory is never idle."
parent = "winograd_1d"
supports = ["BIAS", "RELU"]
algorithm = "fast"
saving = "TILE_H * K / SIDE"
define = ["C", "H", "W", "M", "K", "PAD", "BIAS", "RELU", "H_OUT", "W_OUT"]
coarsening = "M * TILE_H * TILE_W"
when = [
  "STRIDE == 1 and K >= 3  # the transform is for filters that move one pixel at a time",
  "C * (K + 1)**2 < 256 and K <= 11  # not even the smallest tile would fit in registers",
  "SIDE <= 12 and (C * SPAN + TILE_W) * SIDE <= 512 // WARPS  # a tile's points must fit in registers",
  "WEIGHTS <= 16384  # the weights must fit in the 64 KB of constant memory",
  "TILES < 2**31 and max(C * H * W, M * H_OUT * W_OUT) < 2**31  # tiles and offsets are 32-bit",
  "TILE_H <= H_OUT and M % UNROLL_M == 0 and WARPS * 128 % THREADS == 0",
  "AHEAD == 0 or (ARCH >= 90 and C * H * W % 4 == 0)  # the bulk prefetch needs Hopper, and aligned images",
]

[params]
TILE_H = [5, 4, 6, 3, 2]  # a thread's outputs: rows, which share a transform,
TILE_W = [4, 2]           # and columns
UNROLL_M = [2, 4, 1]      # output channels in one turn of the loop
THREADS = [128, 64, 256]
WARPS = [3, 4, 2]         # for each of a multiprocessor's 4 schedulers
AHEAD = [6, 0, 2, 3, 4, 5, 8]  # how far L2 fetches ahead, in eighths of a wave of blocks
EVICT_FIRST = [0, 1]      # see write_row

[derived]
TILE = "TILE_H"  # its name in winograd_matrices.cuh
SIDE = "TILE_H + K - 1"
TILES_DOWN = "ceil_div(H_OUT, TILE_H)"
TILES_ACROSS = "ceil_div(W_OUT, TILE_W)"
TILES = "B * TILES_DOWN * TILES_ACROSS"
RESIDENT = "WARPS * 128 // THREADS"
FIRST_WAVE = "SMS * RESIDENT"
COPY = "gcd(W, PAD, TILE_W)"   # the widest vectors that stay aligned, of pixels
WRITE = "gcd(W_OUT, TILE_W)"   # and of outputs
SPAN = "round_up(TILE_W + K - 1, COPY)"  # the columns under a tile
FILTER = "round_up(SIDE * C * K, 4)"
WEIGHTS = "M * FILTER"

[workspace]
packed = "WEIGHTS"

[[prepare]]
kernel = "transform_filters"
args = ["packed", "w"]
block = ["K", "SIDE"]
grid = ["M", "C"]

[[launch]]
kernel = "conv"
args = ["y", "x", "bias", "B", "B * C * H * W // 4 // ceil_div(TILES, THREADS)"]
block = ["THREADS"]
grid = ["ceil_div(TILES, THREADS)"]
constants = { filters = "packed" }
*/
using real = float;
#include "dependent_launch.cuh"
#include "winograd_line.cuh"

using Points = Line<SIDE>[C][SPAN];

__constant__ __align__(16) float filters[M][FILTER];

__device__ constexpr int tap(int point, int c, int q) { return (point * C + c) * K + q; }

__global__ void transform_filters(float* packed, const float* w) {
  const int m = blockIdx.x, c = blockIdx.y, q = threadIdx.x, point = threadIdx.y;
  packed[m * FILTER + tap(point, c, q)] = filter_at(point, w + (m * C + c) * K * K + q, K);
}

__device__ inline void read_pixels(Points& pixels, const float* image, int top, int left) {
  const float* corner = image + (top * W + left);
#pragma unroll
  for (int c = 0; c < C; ++c)
#pragma unroll
    for (int s = 0; s < SPAN; s += COPY)
#pragma unroll
      for (int r = 0; r < SIDE; ++r) {
        // Without padding, a test vanishes if even the last tile passes it.
        const bool inside = PAD ? unsigned(top + r) < H && unsigned(left + s) < W
                                : ((TILES_DOWN - 1) * TILE_H + r < H || top + r < H) &&
                                      ((TILES_ACROSS - 1) * TILE_W + s < W || left + s < W);
        const Vector<COPY> row = inside ? load<COPY>(corner + (c * H + r) * W + s) : Vector<COPY>{};
#pragma unroll
        for (int j = 0; j < COPY; ++j) pixels[c][s + j].at[r] = row.at[j];
      }
}

// Each block's share of x is about `share` vectors of 16 bytes. The first wave is reading its own already.
__device__ inline void fetch_ahead(const float* x, unsigned share) {
#if AHEAD
  const unsigned block = blockIdx.x + FIRST_WAVE * AHEAD / 8;
  if (threadIdx.x == 0 && share && FIRST_WAVE <= block && block < gridDim.x)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(x + size_t(block) * share * 4), "r"(share * 16));
#endif
}

__device__ inline void convolve(Line<TILE_H> (&outputs)[TILE_W], const Points& points, int m) {
  Line<SIDE> sums[TILE_W] = {};
#pragma unroll
  for (int point = 0; point < SIDE; ++point)
#pragma unroll
    for (int c = 0; c < C; ++c)
#pragma unroll
      for (int q = 0; q < K; ++q)
#pragma unroll
        for (int s = 0; s < TILE_W; ++s) sums[s].at[point] += points[c][s + q].at[point] * filters[m][tap(point, c, q)];
#pragma unroll
  for (int s = 0; s < TILE_W; ++s) outputs[s] = from_points(sums[s]);
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
conv(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ bias, unsigned B, unsigned share) {
  await_previous_kernel(nullptr, bias);
  constexpr unsigned IN_IMAGE = TILES_DOWN * TILES_ACROSS;
  const unsigned wanted = blockIdx.x * THREADS + threadIdx.x, tile = min(wanted, B * IN_IMAGE - 1);
  const size_t b = tile / IN_IMAGE;
  const int top = tile % IN_IMAGE / TILES_ACROSS * TILE_H, left = tile % TILES_ACROSS * TILE_W;

  Points points;
  read_pixels(points, x + b * (C * H * W), top - PAD, left - PAD);
  fetch_ahead(x, share);
#pragma unroll
  for (int i = 0; i < C * SPAN; ++i) points[i / SPAN][i % SPAN] = to_points(points[i / SPAN][i % SPAN]);

#ifndef POOL  // which conv_pool defines, with its write_pooled
  y += b * (M * H_OUT * W_OUT) + (top * W_OUT + left);
#endif
  constexpr int at_once = UNROLL_M;
#pragma unroll at_once
  for (int m = 0; m < M; ++m) {
    Line<TILE_H> outputs[TILE_W];
    convolve(outputs, points, m);
    const float shift = BIAS ? bias[m] : -0.0f;  // adding -0 is free
#ifdef POOL
    if (wanted == tile) write_pooled(y + (b * M + m) * (H_POOLED * W_POOLED), outputs, top, left, shift);
#else
#pragma unroll
    for (int r = 0; r < TILE_H; ++r)
#pragma unroll
      for (int s = 0; s < TILE_W; s += WRITE) {
        Vector<WRITE> row;
#pragma unroll
        for (int j = 0; j < WRITE; ++j) row.at[j] = activate(outputs[s + j].at[r] + shift);
        if (wanted == tile && (H_OUT % TILE_H == 0 || top + r < H_OUT) && (W_OUT % TILE_W == 0 || left + s < W_OUT))
          write_row(y + (m * H_OUT + r) * W_OUT + s, row);
      }
#endif
  }
}
