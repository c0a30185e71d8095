/* kernellab
op = "conv_grad_weights"
idea = "Hopper's TMA and wgmma, which reads both operands transposed, so that the sum can run over the pixels."
parent = "tiled"
supports = ["rectangular", "DILATION"]
dtype = ["float16", "bfloat16"]
layout = ["nhwc"]
define = ["C", "M", "H", "W", "K_W", "STRIDE_H", "STRIDE_W", "PAD_H", "PAD_W", "DILATION_H", "DILATION_W", "H_OUT", "W_OUT", "BFLOAT"]
coarsening = "SUMS"
when = [
  "ARCH == 90  # only Hopper has wgmma",
  "C % 8 == 0 and M % 8 == 0 and C >= 16  # TMA moves rows of 16 bytes, and a chunk has at least 32 channels",
  "max(PAD_H, PAD_W, REACH_H, REACH_W) < 128 and max(STRIDE_H, STRIDE_W) <= 8  # the limits of an im2col tensor map",
  "BLOCK_CHANNELS % (64 * DOWN) == 0 and WARPS <= 12 and SUMS <= (192 if WARPS <= 8 else 96)",
  "BLOCK_CHANNELS <= max(64, 1.5 * M) and BLOCK_TERMS <= max(64, 1.5 * CHUNKS * CHUNK) and STAGES >= 3",
  "max(PIXELS + 256, TILES * STEPS * BLOCKS, SLOTS * BLOCK_CHANNELS * BLOCK_TERMS) < 2**31 and TAPS <= 128  # indices are 32-bit",
  "not EVEN or TILES * STEPS >= 4 * SMS",
]

[params]
BLOCK_CHANNELS = [128, 192, 256, 64]  # a block's weights: output channels,
BLOCK_TERMS = [256, 192, 128, 64]     # and input channels at taps
DOWN = [1, 2]                         # a warpgroup has DOWN * 64 channels
DEPTH = [64, 32]                      # pixels in a step
EVEN = [1, 0]                         # whether every multiprocessor gets a share, even if it spans two tiles

[derived]
TAPS = "K_H * K_W"
REACH_H = "(K_H - 1) * DILATION_H"
REACH_W = "(K_W - 1) * DILATION_W"
X_CHANNELS = "C"  # for as_pixels.cuh
PIXELS = "B * H_OUT * W_OUT"
CHUNK = "64 if round_up(C, 64) == round_up(C, 32) else 32"  # channels in one copy of x
TAP_CHUNKS = "ceil_div(C, CHUNK)"
CHUNKS = "TAPS * TAP_CHUNKS"
CHANNEL_TILES = "ceil_div(M, BLOCK_CHANNELS)"
TERM_TILES = "ceil_div(CHUNKS * CHUNK, BLOCK_TERMS)"
TILES = "CHANNEL_TILES * TERM_TILES"
STEPS = "ceil_div(PIXELS, DEPTH)"
BLOCKS = "SMS if EVEN else TILES * max(1, min(SMS // TILES, STEPS // 4))"
SLOTS = "BLOCKS + TILES"
WARPS = "BLOCK_CHANNELS // (16 * DOWN)"
SUMS = "DOWN * BLOCK_TERMS // 2"
USE_SETMAXNREG = "WARPS == 8 and SUMS > 128"
THREADS = "32 * WARPS + (128 if USE_SETMAXNREG else 64)"
STAGE_BYTES = "(BLOCK_CHANNELS + BLOCK_TERMS) * DEPTH * 2"
STAGES = "min(12, (SHARED_LIMIT - 1024) // STAGE_BYTES)"
ADDERS = "32 * min(TAPS + 1, 32)"

[workspace]
partials = { size = "SLOTS * BLOCK_CHANNELS * BLOCK_TERMS", dtype = "float32" }
bias_partials = { size = "SLOTS * BLOCK_CHANNELS", dtype = "float32" }

[tensor_map.dy_map]
of = "dy"
sizes = ["M", "PIXELS"]
box = [64, "DEPTH"]
swizzle = 128

[tensor_map.x_map]
of = "x"
sizes = ["C", "W", "H", "B"]
box = ["CHUNK", "DEPTH"]
swizzle = "2 * CHUNK"
lower = ["-PAD_W", "-PAD_H"]
upper = ["PAD_W - REACH_W", "PAD_H - REACH_H"]
steps = [1, "STRIDE_W", "STRIDE_H", 1]

[[launch]]
kernel = "product"
args = ["partials", "bias_partials", "dy_map", "x_map"]
block = ["THREADS"]
grid = ["BLOCKS"]
shared = "STAGES * STAGE_BYTES + 1024"

[[launch]]
kernel = "add_partials"
args = ["dw", "dbias", "partials", "bias_partials"]
block = ["ADDERS"]
grid = ["M", "ceil_div(C, 128)"]
*/
// With channels last, a row of dy or of x is one pixel, and so one term of the sum: both operands lie the other way
// round than in the forward pass. wgmma can read 16-bit operands that way.
//
// The steps of all tiles stand in one line, and each block takes an equal share of it. For each tile that its share
// touches, it leaves its sums in a slot, and a second kernel adds each tile's slots in order.
#include "../../../conv/pixel_maps.cuh"
#include "hopper/ring.cuh"

constexpr int BLOCK_CHUNKS = BLOCK_TERMS / CHUNK;

struct alignas(1024) Stage {
  real dy[BLOCK_CHANNELS / 64][DEPTH][64];
  real x[BLOCK_CHUNKS][DEPTH][CHUNK];
};

__device__ inline unsigned start_of_share(unsigned block) { return block * (TILES * STEPS) / BLOCKS; }
__device__ inline unsigned block_with(unsigned step) { return ((step + 1) * BLOCKS - 1) / (TILES * STEPS); }
__device__ inline int slot_of(int block, int tile) { return block + tile; }

// Calls `work(tile, first, last)` for each tile in this block's share, with the range of its steps.
template <class Work>
__device__ inline void for_each_tile(Work work) {
  const unsigned end = start_of_share(blockIdx.x + 1);
  for (unsigned at = start_of_share(blockIdx.x); at < end; at += STEPS - at % STEPS)
    work(at / STEPS, at % STEPS, min(at % STEPS + end - at, STEPS));
}

// For chunks of DEPTH rows that are `RowBytes` long, which TMA has swizzled.
template <int RowBytes>
__device__ inline unsigned long long transposed_descriptor(const void* start) {
  return descriptor(start, DEPTH * RowBytes, 8 * RowBytes, RowBytes == 128 ? 1 : 2);
}

// The options say: add to the sums, negate neither operand, and transpose both.
#define TRANSPOSED(width, types) WGMMA(width, types, "1, 1, 1, 1, 1")
__device__ inline void start_slice(float* sums, unsigned long long left, unsigned long long right) {
  if constexpr (BFLOAT) TRANSPOSED(BLOCK_TERMS, "k16.f32.bf16.bf16");
  else TRANSPOSED(BLOCK_TERMS, "k16.f32.f16.f16");
}

using Stages = Ring<Stage, STAGES>;

__device__ inline void produce(Stages& ring, const TensorMap& dy, const TensorMap& x) {
  unsigned turn = 0;
  for_each_tile([&](unsigned tile, int first, int last) {
#pragma unroll 1
    for (int step = first; step < last; ++step, ++turn) {
      auto [stage, full] = ring.wait_until_empty(turn);
      full.arrive_and_expect(sizeof(Stage));
#pragma unroll
      for (int i = 0; i < BLOCK_CHANNELS / 64; ++i)
        copy_tile(stage.dy[i], dy, step * DEPTH, tile % CHANNEL_TILES * BLOCK_CHANNELS + i * 64, full);
      const Window window(step * DEPTH);
#pragma unroll
      for (int j = 0; j < BLOCK_CHUNKS; ++j) {
        const unsigned chunk = min(tile / CHANNEL_TILES * BLOCK_CHUNKS + j, CHUNKS - 1);  // the last tile may repeat one
        copy_tap(stage.x[j], x, window, chunk / TAP_CHUNKS, chunk % TAP_CHUNKS * CHUNK, full);
      }
    }
  });
}

__device__ inline void consume(Stages& ring, float* partials) {
  const int group = warpgroup();
  unsigned turn = 0;
  for_each_tile([&](unsigned tile, int first, int last) {
    float sums[DOWN][BLOCK_TERMS / 2] = {};
    pin_registers(sums);
    int step = first;
#pragma unroll 1
    for (; step < last; ++step, ++turn) {
      if (!ring.try_wait_until_full(turn)) break;
      const auto left = transposed_descriptor<128>(ring.stage(turn).dy[group * DOWN]);
      const auto right = transposed_descriptor<2 * CHUNK>(ring.stage(turn).x);
      wgmma_fence();
#pragma unroll
      for (int k = 0; k < DEPTH; k += 16)
#pragma unroll
        for (int i = 0; i < DOWN; ++i) start_slice(sums[i], left + (i * DEPTH + k) * 8, right + k * CHUNK / 8);  // in 16 bytes
      wgmma_commit();
      wgmma_wait<1>();
      if (step > first) ring.release(turn - 1);
    }
    wgmma_wait<0>();
    pin_registers(sums);
    if (step < last) __trap();  // the barrier timed out
    ring.release(turn - 1);

    const int row = slot_of(blockIdx.x, tile) * BLOCK_CHANNELS + group * DOWN * 64 + threadIdx.x / 32 % 4 * 16 + lane_group();
    float2* corner = reinterpret_cast<float2*>(partials + row * BLOCK_TERMS) + lane_member();
#pragma unroll
    for (int i = 0; i < DOWN; ++i)
#pragma unroll
      for (int j = 0; j < BLOCK_TERMS / 2; j += 2)
        corner[(i * 64 + j % 4 * 4) * (BLOCK_TERMS / 2) + j / 4 * 4] = {sums[i][j], sums[i][j + 1]};
  });
}

// One warp adds up dy for the bias. The tiles that have the same channels deal out each step's pixels.
__device__ inline void add_biases(Stages& ring, float* bias_partials) {
  const int lane = threadIdx.x % 32;
  unsigned turn = 0;
  for_each_tile([&](unsigned tile, int first, int last) {
    float2 sums[BLOCK_CHANNELS / 64] = {};
#pragma unroll 1
    for (int step = first; step < last; ++step, ++turn) {
      if (!ring.try_wait_until_full(turn)) __trap();
#pragma unroll 2
      for (int k = tile / CHANNEL_TILES; k < DEPTH; k += TERM_TILES)
#pragma unroll
        for (int i = 0; i < BLOCK_CHANNELS / 64; ++i) {
          const auto pair = reinterpret_cast<const Aligned<real, 2>*>(ring.stage(turn).dy[i][k])[lane ^ k % 8 * 4];
          sums[i].x += float(pair.at[0]), sums[i].y += float(pair.at[1]);
        }
      __syncwarp();
      ring.release(turn);
    }
#pragma unroll
    for (int i = 0; i < BLOCK_CHANNELS / 64; ++i)
      reinterpret_cast<float2*>(bias_partials + slot_of(blockIdx.x, tile) * BLOCK_CHANNELS)[i * 32 + lane] = sums[i];
  });
}

__global__ void __launch_bounds__(THREADS, 1)
product(float* partials, float* bias_partials, const __grid_constant__ TensorMap dy, const __grid_constant__ TensorMap x) {
  Stages& ring = Stages::open(WARPS + 1);
  if (warpgroup() == WARPS / 4) {
    if constexpr (USE_SETMAXNREG) shrink_registers<56>();
    if (threadIdx.x / 32 == WARPS + 1) add_biases(ring, bias_partials);
    else if (threadIdx.x / 32 == WARPS && is_elected()) produce(ring, dy, x);
    __syncwarp();
  } else {
    if constexpr (USE_SETMAXNREG) grow_registers<224>();
    consume(ring, partials);
  }
}

// Calls `add(slot)` for each slot of a tile, in order. The loop is unrolled so that the loads are in flight together.
template <class Add>
__device__ inline void for_each_slot(int tile, Add add) {
  const int first = block_with(tile * STEPS), last = block_with((tile + 1) * STEPS - 1);
#pragma unroll 12
  for (int n = 0; n < (BLOCKS + TILES - 1) / TILES + EVEN; ++n)
    if (first + n <= last) add(slot_of(first + n, tile));
}

// A block takes one output channel and up to 128 input channels. It turns their [tap][channel] into dw's [channel][tap].
__global__ void __launch_bounds__(ADDERS)
add_partials(real* __restrict__ dw, real* __restrict__ dbias, const float* __restrict__ partials,
             const float* __restrict__ bias_partials) {
  __shared__ real filters[128 * TAPS];
  const int m = blockIdx.x, row = m % BLOCK_CHANNELS, first_c = blockIdx.y * 128, channels = min(128, C - first_c);
  const int lane = threadIdx.x % 32, c = 4 * lane;
  for (int tap = threadIdx.x / 32; tap < TAPS && c < channels; tap += ADDERS / 32) {
    const unsigned term = tap * (TAP_CHUNKS * CHUNK) + first_c + c;
    float4 sum = {};
    for_each_slot(term / BLOCK_TERMS * CHANNEL_TILES + m / BLOCK_CHANNELS, [&](int slot) {
      const float4 part = reinterpret_cast<const float4&>(partials[(slot * BLOCK_CHANNELS + row) * BLOCK_TERMS + term % BLOCK_TERMS]);
      sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
    });
    real* to = filters + c * TAPS + tap;
    to[0] = real(sum.x), to[TAPS] = real(sum.y), to[2 * TAPS] = real(sum.z), to[3 * TAPS] = real(sum.w);
  }
  if (blockIdx.y == 0 && threadIdx.x / 32 == ADDERS / 32 - 1) {
    float sum = 0;
    for (int across = lane; across < TERM_TILES; across += 32)
      for_each_slot(across * CHANNEL_TILES + m / BLOCK_CHANNELS, [&](int slot) { sum += bias_partials[slot * BLOCK_CHANNELS + row]; });
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
    if (lane == 0) dbias[m] = real(sum);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < channels * TAPS; i += ADDERS) dw[(size_t(m) * C + first_c) * TAPS + i] = filters[i];
}
