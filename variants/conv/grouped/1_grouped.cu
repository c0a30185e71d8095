/* kernellab
op = "conv"
idea = "For depthwise layers and small groups: a thread reads the window under its tile straight into registers."
parent = "general"
include = ["any_conv.toml"]
dtype = ["float32", "float16", "bfloat16"]
precision = ["fp32", "tf32x3", "tf32", "fp16", "bf16"]
coarsening = "TILE_M * TILE_H * TILE_W"
when = [
  "GROUPS > 1 or C <= 4  # with more channels, a matrix product shares its reads better",
  "GROUP_OUTPUTS % TILE_M == 0 and TILE_M * 2 >= gcd(GROUP_OUTPUTS, 8)",
  "round_up(H_OUT, TILE_H) <= 1.15 * H_OUT and round_up(W_OUT, TILE_W) <= 1.15 * W_OUT",
  "TILE_M * TILE_H * TILE_W * TAPS <= 3200 and ROWS * SPAN <= 1024  # the loops over a tile are unrolled",
  "TILE_M * TILE_H * TILE_W + min(TILE_H * TILE_W * K_W, TILE_H * SPAN, TAPS + SPAN) <= 88  # registers",
  "TILE_W in [1, 2, 4, 8] or (W_OUT % 2 if TILE_W == 7 else K_W > 7)",
  "B * TILES >= 256 * SMS or TILE_H * TILE_W <= 4  # large tiles would leave multiprocessors idle",
]

[params]
TILE_M = [8, 4, 2, 1]          # a thread's outputs: channels of one group,
TILE_W = [4, 8, 2, 7, 12, 1]   # columns
TILE_H = [2, 4, 7, 1]          # and rows

[derived]
THREADS = 128
TILES_DOWN = "ceil_div(H_OUT, TILE_H)"
TILES_ACROSS = "ceil_div(W_OUT, TILE_W)"
TILES = "M // TILE_M * TILES_DOWN * TILES_ACROSS"  # of one image
# A row of the window is the tile's own MIDDLE pixels, and a halo on each side. Each part is read in the widest
# vectors that stay aligned, so that a vector lies wholly in the image or wholly in the padding.
MIDDLE = "TILE_W * STRIDE_W"
READ = "gcd(W, MIDDLE, 16 // REAL_BYTES)"
BEYOND = "max(0, REACH_W - PAD_W - STRIDE_W)"
HALO_READ = "min(READ, 8 if max(PAD_W, BEYOND) > 4 else 4 if max(PAD_W, BEYOND) > 2 else max(PAD_W, BEYOND, 1))"
BEFORE = "round_up(PAD_W, HALO_READ)"
AFTER = "round_up(BEYOND, HALO_READ)"
SPAN = "BEFORE + MIDDLE + AFTER"
ROWS = "(TILE_H - 1) * STRIDE_H + REACH_H"
WRITE = "gcd(W_OUT, TILE_W, 16 // REAL_BYTES)"
FILTER = "round_up(TAPS * TILE_M, 4)"  # the weights of one channel for a thread's outputs

[workspace]
packed = { size = "M // TILE_M * GROUP_INPUTS * FILTER", dtype = "float32" }

[loads]
global = "(ROWS * (MIDDLE / READ + (BEFORE + AFTER) / HALO_READ) + FILTER / 4) / (TILE_M * TILE_H * TILE_W * TAPS)"

[[prepare]]
kernel = "pack"
args = ["packed", "w"]
block = [32]
grid = ["M // TILE_M * GROUP_INPUTS"]

[[launch]]
kernel = "conv"
args = ["y", "x", "packed", "bias", "residual", "B"]
block = ["THREADS"]
grid = ["ceil_div(B * TILES, THREADS)"]
*/
// Each pixel takes part in few multiplications, so the time goes to moving memory. There is no shared memory
// and no barrier: neighbouring threads' windows overlap, and L1 serves the overlap.
//
// One row of a thread's window, for TILE_W = 4 and a 3 x 3 filter:
//
//        BEFORE     MIDDLE     AFTER
//   ... [  x  ][ x  x  x  x ][  x  ] ...     the warp's MIDDLEs are one run of memory, read in vectors
//              [ y  y  y  y ]
//
// The sums stay in registers while the thread goes through the input channels of its group.
#include "as_floats.cuh"
#include "dependent_launch.cuh"

// From [M, GROUP_INPUTS, TAPS] to [M / TILE_M, GROUP_INPUTS, TAPS, TILE_M], as floats in whole vectors.
__global__ void pack(float* packed, const real* w) {
  const size_t first_map = blockIdx.x / GROUP_INPUTS * TILE_M, c = blockIdx.x % GROUP_INPUTS;
  for (int i = threadIdx.x; i < FILTER; i += blockDim.x) {
    const size_t m = first_map + i % TILE_M, tap = i / TILE_M;
    packed[size_t(blockIdx.x) * FILTER + i] = tap < TAPS ? float(w[(m * GROUP_INPUTS + c) * TAPS + tap]) : 0;
  }
}

// Reads COUNT pixels of a row, from column `left` on.
template <int COUNT, int VECTOR>
__device__ inline void read_pixels(float* to, const real* row, int left, bool is_in_image) {
#pragma unroll
  for (int j = 0; j < COUNT; j += VECTOR)
    read_floats<VECTOR>(to + j, row + left + j, is_in_image && unsigned(left + j) < W);
}

// Adds one channel's share to the tile whose first output is at (top, left).
__device__ inline void add_channel(float (&sum)[TILE_M][TILE_H][TILE_W], const real* channel, const float* filter,
                                   int top, int left) {
  float window[ROWS][SPAN], weights[FILTER];
  const int first_row = top * STRIDE_H - PAD_H, middle = left * STRIDE_W;
#pragma unroll
  for (int i = 0; i < ROWS; ++i) {
    const real* row = channel + first_row * W + i * W;
    const bool is_in_image = unsigned(first_row + i) < H;
    read_pixels<MIDDLE, READ>(window[i] + BEFORE, row, middle, is_in_image);
    read_pixels<BEFORE, HALO_READ>(window[i], row, middle - BEFORE, is_in_image);
    read_pixels<AFTER, HALO_READ>(window[i] + BEFORE + MIDDLE, row, middle + MIDDLE, is_in_image);
  }
#pragma unroll
  for (int i = 0; i < FILTER; i += 4) read_floats<4>(weights + i, filter + i);

#pragma unroll
  for (int tap = 0; tap < TAPS; ++tap) {
    const int i = tap / K_W * DILATION_H, j = tap % K_W * DILATION_W + BEFORE - PAD_W;
#pragma unroll
    for (int m = 0; m < TILE_M; ++m)
#pragma unroll
      for (int r = 0; r < TILE_H; ++r)
#pragma unroll
        for (int s = 0; s < TILE_W; ++s)
          sum[m][r][s] += window[r * STRIDE_H + i][s * STRIDE_W + j] * weights[tap * TILE_M + m];
  }
}

__global__ void __launch_bounds__(THREADS, 4)
conv(real* __restrict__ y, const real* __restrict__ x, const float* __restrict__ packed,
     const real* __restrict__ bias, const real* __restrict__ residual, int B) {
  await_previous_kernel(packed, bias);
  // Tiles are numbered in the order of y, through all channels and images, so small images fill warps too.
  const unsigned tile = blockIdx.x * THREADS + threadIdx.x, b = tile / TILES;
  if (b >= B) return;
  const unsigned map = tile % TILES / (TILES_DOWN * TILES_ACROSS) * TILE_M;
  const int top = tile / TILES_ACROSS % TILES_DOWN * TILE_H, left = tile % TILES_ACROSS * TILE_W;

  float sum[TILE_M][TILE_H][TILE_W];
#pragma unroll
  for (int m = 0; m < TILE_M; ++m)
#pragma unroll
    for (int i = 0; i < TILE_H * TILE_W; ++i) sum[m][i / TILE_W][i % TILE_W] = BIAS ? float(bias[map + m]) : 0;

  const real* group = x + (b * C + map / GROUP_OUTPUTS * GROUP_INPUTS) * (H * W);
  const float* filters = packed + size_t(map / TILE_M) * (GROUP_INPUTS * FILTER);
#pragma unroll 1
  for (int c = 0; c < GROUP_INPUTS; ++c) add_channel(sum, group + c * (H * W), filters + c * FILTER, top, left);

  const unsigned corner = ((b * M + map) * H_OUT + top) * W_OUT + left;
#pragma unroll
  for (int m = 0; m < TILE_M; ++m)
#pragma unroll
    for (int r = 0; r < TILE_H; ++r)
#pragma unroll
      for (int s = 0; s < TILE_W; s += WRITE) {
        const int offset = (m * H_OUT + r) * W_OUT + s;
        if ((H_OUT % TILE_H == 0 || top + r < H_OUT) && (W_OUT % TILE_W == 0 || left + s < W_OUT))
          write_outputs<WRITE>(y + corner + offset, &sum[m][r][s], residual + corner + offset);
      }
}
