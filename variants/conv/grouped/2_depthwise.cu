/* kernellab
op = "conv"
idea = "Depthwise with channels last: a thread takes a vector of channels, and moves down the rows of its tile."
parent = "general"
include = ["any_conv.toml"]
dtype = ["float32", "float16", "bfloat16"]
layout = ["nhwc"]
precision = ["fp32", "tf32x3", "tf32", "fp16", "bf16"]
coarsening = "VECTOR * TILE_H * TILE_W"
when = [
  "C == GROUPS and M == GROUPS  # each output channel must have one input channel of its own",
  "C % VECTOR == 0",
  "round_up(H_OUT, TILE_H) <= 1.15 * H_OUT and round_up(W_OUT, TILE_W) <= 1.15 * W_OUT",
  "VECTOR * TILE_H * TILE_W * TAPS <= 3200 and ROWS * SPAN <= 1024  # the loops over a tile are unrolled",
  "VECTOR * (TAPS + min(TILE_H, ceil_div(REACH_H, STRIDE_H)) * TILE_W + min(TILE_W, 4)) <= 112  # registers",
  "VECTOR * REAL_BYTES >= 4 or C % 2 or TAPS > 25",
  "TILE_W < 20 or K_W > 7",
  "B * TILES >= 256 * SMS or TILE_H * TILE_W <= 2  # large tiles would leave multiprocessors idle",
]

[params]
VECTOR = [4, 2, 1]          # a thread's outputs: channels,
TILE_W = [2, 4, 1, 7, 20]   # columns
TILE_H = [2, 4, 7, 1, 14]   # and rows

[derived]
THREADS = 128
TILES_DOWN = "ceil_div(H_OUT, TILE_H)"
TILES_ACROSS = "ceil_div(W_OUT, TILE_W)"
TILES = "C // VECTOR * TILES_DOWN * TILES_ACROSS"  # of one image
# The window under a tile.
ROWS = "(TILE_H - 1) * STRIDE_H + REACH_H"
SPAN = "(TILE_W - 1) * STRIDE_W + REACH_W"

[workspace]
packed = "TAPS * C"

[loads]
global = "(ROWS * SPAN + TAPS) / (VECTOR * TILE_H * TILE_W * TAPS)"

[[prepare]]
kernel = "pack"
args = ["packed", "w"]
block = [256]
grid = ["ceil_div(TAPS * C, 256)"]

[[launch]]
kernel = "conv"
args = ["y", "x", "packed", "bias", "residual", "B"]
block = ["THREADS"]
grid = ["ceil_div(B * TILES, THREADS)"]
*/
// In a depthwise layer each channel has a filter of its own and meets no other channel. A pixel takes part in few
// multiplications, so the time is that of reading x and writing y, provided that all accesses are whole lines.
// With channels last, neighbouring threads take neighbouring channels, and a warp's access is one run of memory.
//
// The filters stay in registers. Each row of pixels is read once, and added to every output row that it is under:
//
//   pixel row i       0    1    2    3
//   output row 0     p=0  p=1  p=2           written after row 2
//   output row 1          p=0  p=1  p=2      p is the filter's row
//
// Neighbouring tiles read some of the same pixels, but those come from the caches.
#include "as_floats.cuh"
#include "dependent_launch.cuh"

// From [C, TAPS] to [TAPS, C].
__global__ void pack(real* packed, const real* w) {
  const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < size_t(TAPS) * C) packed[i] = w[i % C * TAPS + i / C];
}

using Channels = float[VECTOR];

// Adds one row of the filter, times one row of pixels, to one row of the tile.
__device__ inline void add_row(Channels (&sum)[TILE_W], const Channels (&pixels)[SPAN], const Channels (&taps)[K_W]) {
#pragma unroll
  for (int q = 0; q < K_W; ++q)
#pragma unroll
    for (int s = 0; s < TILE_W; ++s)
#pragma unroll
      for (int v = 0; v < VECTOR; ++v) sum[s][v] += pixels[s * STRIDE_W + q * DILATION_W][v] * taps[q][v];
}

__global__ void __launch_bounds__(THREADS, 4)
conv(real* __restrict__ y, const real* __restrict__ x, const real* __restrict__ packed,
     const real* __restrict__ bias, const real* __restrict__ residual, int B) {
  await_previous_kernel(packed, bias);
  const unsigned tile = blockIdx.x * THREADS + threadIdx.x, b = tile / TILES;
  if (b >= B) return;
  const unsigned c = tile % (C / VECTOR) * VECTOR, place = tile % TILES / (C / VECTOR);
  const int top = place / TILES_ACROSS * TILE_H, left = place % TILES_ACROSS * TILE_W;
  const int first_row = top * STRIDE_H - PAD_H, first_column = left * STRIDE_W - PAD_W;
  const real* window = x + int(((b * H + first_row) * W + first_column) * C + c);
  const unsigned corner = ((b * H_OUT + top) * W_OUT + left) * C + c;

  Channels filter[K_H][K_W], start, sum[TILE_H][TILE_W];
#pragma unroll
  for (int tap = 0; tap < TAPS; ++tap) read_floats<VECTOR>(filter[tap / K_W][tap % K_W], packed + c + tap * C);
  read_floats<VECTOR>(start, bias + c, BIAS);
#pragma unroll
  for (int i = 0; i < TILE_H * TILE_W; ++i)
#pragma unroll
    for (int v = 0; v < VECTOR; ++v) sum[i / TILE_W][i % TILE_W][v] = start[v];

#pragma unroll
  for (int i = 0; i < ROWS; ++i) {
    Channels pixels[SPAN];
#pragma unroll
    for (int j = 0; j < SPAN; ++j)
      read_floats<VECTOR>(pixels[j], window + (i * W + j) * C,
                          unsigned(first_row + i) < H && unsigned(first_column + j) < W);
#pragma unroll
    for (int r = 0; r < TILE_H; ++r) {
      const int below = i - r * STRIDE_H;  // how far this row is below the first one of output row r
      if (below >= 0 && below < REACH_H && below % DILATION_H == 0) add_row(sum[r], pixels, filter[below / DILATION_H]);
      if (below != REACH_H - 1) continue;
      // That was its last, so its registers can go to a later row.
#pragma unroll
      for (int s = 0; s < TILE_W; ++s) {
        const int offset = (r * W_OUT + s) * C;
        if ((H_OUT % TILE_H == 0 || top + r < H_OUT) && (W_OUT % TILE_W == 0 || left + s < W_OUT))
          write_outputs<VECTOR>(y + corner + offset, sum[r][s], residual + corner + offset);
      }
    }
  }
}
