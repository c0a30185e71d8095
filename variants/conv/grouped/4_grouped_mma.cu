/* kernellab
op = "conv"
idea = "Small groups on tensor cores, with channels last: each warp multiplies 16 pixels by 8 filters."
parent = "grouped"
include = ["any_conv.toml"]
dtype = ["float16", "bfloat16"]
layout = ["nhwc"]
coarsening = "4 * TILE_H"
when = [
  "ARCH >= (80 if BFLOAT else 75)  # older tensor cores lack these instructions",
  "GROUPS > 1 and C == M and SLAB % 8 == SLAB % GROUP_INPUTS == 0  # groups must fit the tensor cores' 8 columns",
  "K_H * STEPS <= 36  # a warp's filters must fit in its registers",
  "C % BLOCK_CHANNELS == 0 and BLOCK_CHANNELS % SLAB == 0",
  "round_up(H_OUT, TILE_H) <= 1.15 * H_OUT",
  "WARPS >= 4 or C % 32 or WARPS == 3 and SLAB == 24",
  "WARPS not in [3, 5, 7] or SLAB == BLOCK_CHANNELS",
  "SHARED_BYTES <= SHARED_LIMIT",
  "B * BLOCKS >= 2 * SMS or TILE_H <= 2",
]

[params]
WARPS = [4, 8, 6, 2, 1, 3, 5, 7]  # a block's outputs: 8 channels for each warp, 16 columns,
TILE_H = [7, 4, 14, 2, 1]         # and these rows

[derived]
THREADS = "32 * WARPS"
BLOCK_CHANNELS = "8 * WARPS"
SLAB = "max(8, GROUP_INPUTS)"  # the channels that a warp reads
STEPS = "ceil_div(K_W * SLAB, 16)"
TILES_DOWN = "ceil_div(H_OUT, TILE_H)"
TILES_ACROSS = "ceil_div(W_OUT, 16)"
BLOCKS = "C // BLOCK_CHANNELS * TILES_DOWN * TILES_ACROSS"  # of one image
ROWS = "(TILE_H - 1) * STRIDE_H + REACH_H"
SPAN = "15 * STRIDE_W + REACH_W"
PITCH = "8 * (WARPS + 1 - WARPS % 2)"  # an odd number of 16 bytes, so that 8 pixels meet no bank twice
SHARED_BYTES = "ROWS * SPAN * PITCH * 2"
RESIDENT = "resident_blocks(THREADS, round_up(4 * TILE_H + 2 * K_H * STEPS + 18, 8), 1024 // THREADS, 16)"

[workspace]
packed = "M // 8 * K_H * STEPS * 128"

[[prepare]]
kernel = "pack"
args = ["packed", "w"]
block = [128]
grid = ["M // 8"]

[[launch]]
kernel = "conv"
args = ["y", "x", "packed", "bias", "residual"]
block = ["THREADS"]
grid = ["B * BLOCKS"]
shared = "SHARED_BYTES"
*/
// For one row of the filter, the product's rows are 16 neighbouring pixels, its columns are 8 output channels, and
// k runs over the row's taps and the warp's SLAB input channels. Where a group has under 8 channels, several share
// the product, and zeros in the weights keep them apart. For groups of 4, one tap's part of the right matrix is:
//
//            output channel
//            0 1 2 3 4 5 6 7
//   input 0  w w w w . . . .
//     ...    w w w w . . . .
//   input 4  . . . . w w w w
//     ...    . . . . w w w w
//
// A block copies its patch of pixels to shared memory once. The filters stay in registers.
#include "dependent_launch.cuh"
#include "row_products.cuh"

// A block takes the filters of one warp.
__global__ void pack(real* packed, const real* w) {
  Filter::pack(packed + size_t(blockIdx.x) * Filter::SIZE, [&](int p, int k, int n) {
    const size_t m = blockIdx.x * 8 + n, c = m / SLAB * SLAB + k % SLAB, q = k / SLAB;
    const bool is_tap = q < K_W && c / GROUP_INPUTS == m / GROUP_INPUTS;
    return is_tap ? w[((m * GROUP_INPUTS + c % GROUP_INPUTS) * K_H + p) * K_W + q] : real(0.0f);
  });
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
conv(real* __restrict__ y, const real* __restrict__ x, const real* __restrict__ packed,
     const real* __restrict__ bias, const real* __restrict__ residual) {
  await_previous_kernel(packed, bias);
  extern __shared__ __align__(16) real patch[];  // [ROWS][SPAN][PITCH] pixels, and later [TILE_H][16][PITCH] outputs
  const unsigned b = blockIdx.x / BLOCKS, place = blockIdx.x % BLOCKS / (C / BLOCK_CHANNELS);
  const unsigned first_channel = blockIdx.x % (C / BLOCK_CHANNELS) * BLOCK_CHANNELS;
  const int top = place / TILES_ACROSS * TILE_H, left = place % TILES_ACROSS * 16;

  // To copy, WARPS threads side by side take 8 channels each, so the block moves 32 pixels at a time.
  const unsigned first_pixel = threadIdx.x / WARPS, piece = threadIdx.x % WARPS * 8;
  const real* image = x + (b * (H * W * C) + first_channel + piece);
#pragma unroll
  for (int turn = 0; turn < ROWS * SPAN; turn += 32) {
    const unsigned pixel = turn + first_pixel;
    const int i = top * STRIDE_H - PAD_H + pixel / SPAN, j = left * STRIDE_W - PAD_W + pixel % SPAN;
    if (pixel < ROWS * SPAN)
      copy_async<16>(patch + pixel * PITCH + piece, image + (i * W + j) * C, unsigned(i) < H && unsigned(j) < W);
  }
  commit_copies();

  const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32, map = warp * 8 + 2 * lane_member();
  const Filter filter(packed + size_t(first_channel / 8 + warp) * Filter::SIZE);
  float start[2], sum[TILE_H][4];
  read_floats<2>(start, bias + first_channel + map, BIAS);
#pragma unroll
  for (int i = 0; i < TILE_H * 4; ++i) sum[i / 4][i % 4] = start[i % 2];
  wait_for_copies<0>();
  __syncthreads();  // the patch is whole

  const real* window = patch + lane % 16 * STRIDE_W * PITCH + warp * 8 / SLAB * SLAB;
  add_rows(sum, filter, [&](int i, int step) {
    const unsigned k = min(step * 16 + lane / 16 * 8, K_W * SLAB - 8u);  // past the last tap, the weights are zero
    return window + (i * SPAN + k / SLAB * DILATION_W) * PITCH + k % SLAB;
  });
  __syncthreads();  // everyone has finished with it

  // A lane has 4 bytes of each pixel, so the outputs pass through shared memory to leave in whole lines.
  const unsigned corner = ((b * H_OUT + top) * W_OUT + left) * M + first_channel;
  const auto exists = [&](int r, int s) { return top + r < H_OUT && left + s < W_OUT; };
#pragma unroll
  for (int r = 0; r < TILE_H; ++r)
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int s = half * 8 + lane_group();
      write_outputs<2>(patch + (r * 16 + s) * PITCH + map, &sum[r][2 * half],
                       residual + corner + (r * W_OUT + s) * M + map, exists(r, s));
    }
  __syncthreads();
#pragma unroll
  for (int turn = 0; turn < TILE_H * 16; turn += 32) {
    const unsigned pixel = turn + first_pixel, r = pixel / 16, s = pixel % 16;
    if (r < TILE_H && exists(r, s))
      copy_elements<8>(y + (corner + (r * W_OUT + s) * M + piece), patch + pixel * PITCH + piece);
  }
}
