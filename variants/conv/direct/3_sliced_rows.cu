/* kernellab
op = "conv"
idea = "For few input channels and a small batch: a block takes one row of outputs, and its slices share the filters' rows."
parent = "specialized"
supports = ["epilogue"]
define = ["C", "H", "W", "M", "K", "STRIDE", "PAD", "H_OUT", "W_OUT", "BIAS", "RESIDUAL", "ACTIVATION"]
coarsening = "TILE_W * TILE_M"
when = [
  "ARCH == 90  # the weights come by Hopper's TMA",
  "B * max(C * (H + 2 * PAD) * (W + 2 * PAD), M * H_OUT * W_OUT) < 2**30  # offsets are 32-bit",
  "K >= 3 and STRIDE <= K <= 16 and C <= 8  # all of a block's operands lie in shared memory at once",
  "BLOCKS <= 8 * SMS  # with more, the card is full without slices",
  "BLOCK_CHANNELS % (4 * TILE_M) == 0 and 128 <= THREADS <= 512 and SLICES <= ROWS",
  "THREADS * (TILE_W * TILE_M + SPAN + 2 * TILE_M + 16) <= 65536 and SHARED_BYTES <= SHARED_LIMIT",
  "CHANNEL_TILES * BLOCK_CHANNELS <= max(1.25 * M, round_up(M, 16))",
  "STRIPS * BLOCK_W <= max(1.25 * W_OUT, round_up(W_OUT, 32))",
]

[params]
BLOCK_CHANNELS = [48, 32, 64, 16]
TILE_W = [7, 4, 5, 6, 8]  # a thread's outputs: columns
TILE_M = [4, 8, 12]       # and channels
SLICES = [4, 2, 3, 5, 6, 7, 8, 11, 12]
VECTORS = [1, 0]  # pixels are read as vectors, once for a whole row of a filter
EARLY = [0, 1]    # a slice starts on a row as soon as its weights have arrived

[derived]
ROWS = "C * K"  # of one output channel's filters
STEPS = "ceil_div(ROWS, SLICES)"
BLOCK_W = "8 * TILE_W"
THREADS = "8 * BLOCK_CHANNELS // TILE_M * SLICES"
STRIPS = "ceil_div(W_OUT, BLOCK_W)"
CHANNEL_TILES = "ceil_div(M, BLOCK_CHANNELS)"
BLOCKS = "B * H_OUT * STRIPS * CHANNEL_TILES"
READ = "gcd(TILE_W * STRIDE, 4)"
SPAN = "round_up((TILE_W - 1) * STRIDE + K, READ)"  # the pixels under a thread's outputs
PITCH = "round_up(7 * TILE_W * STRIDE + SPAN, 4)"
PARTIAL_FLOATS = "SLICES * BLOCK_W * (BLOCK_CHANNELS + 4)"
SHARED_BYTES = "4 * (ROWS * (K * BLOCK_CHANNELS + PITCH) + PARTIAL_FLOATS + BLOCK_CHANNELS) + round_up(8 * STEPS, 16)"

[workspace]
packed = "CHANNEL_TILES * ROWS * K * BLOCK_CHANNELS"

[loads]
global = "1 / BLOCK_W + PITCH / (K * BLOCK_W * BLOCK_CHANNELS)"
shared = "SPAN / (READ * K * TILE_W * TILE_M) + 1 / (4 * TILE_W)"

[[prepare]]
kernel = "pack"
args = ["packed", "w"]
block = ["BLOCK_CHANNELS"]
grid = ["CHANNEL_TILES * ROWS * K"]

[[launch]]
kernel = "conv"
args = ["y", "x", "packed", "bias", "residual"]
block = ["THREADS"]
grid = ["BLOCKS"]
shared = "SHARED_BYTES"
*/
// With few outputs, `specialized` can fill the card only with small register tiles, whose loads then limit it. Here
// the sum is divided instead, so the tiles stay large. Slice s takes rows s, s + SLICES, ... of the filters, and the
// slices' sums are added in shared memory.
#include "async_copy.cuh"
#include "dependent_launch.cuh"
#include "epilogue.cuh"
#include "hopper/tma.cuh"

template <int Count>
using Floats = Aligned<float, Count>;

struct Memory {
  Floats<4> weights[ROWS][K][BLOCK_CHANNELS / 4];
  Floats<4> partials[SLICES][BLOCK_W][BLOCK_CHANNELS / 4 + 1];  // 1 more, against bank conflicts
  float pixels[ROWS][PITCH], bias[BLOCK_CHANNELS];
  Barrier has_arrived[STEPS];  // the weights of SLICES rows
};

// From [M, C, K, K] to [tile of channels][C, K, K][channel], padded with zeros.
__global__ void pack(float* packed, const float* w) {
  const int m = blockIdx.x / (ROWS * K) * BLOCK_CHANNELS + threadIdx.x;
  packed[blockIdx.x * BLOCK_CHANNELS + threadIdx.x] = m < M ? w[m * ROWS * K + blockIdx.x % (ROWS * K)] : 0;
}

struct Strip {
  const int channel_tile = blockIdx.x % CHANNEL_TILES, left = blockIdx.x / CHANNEL_TILES % STRIPS * BLOCK_W;
  const int row = blockIdx.x / (CHANNEL_TILES * STRIPS) % H_OUT, image = blockIdx.x / (CHANNEL_TILES * STRIPS * H_OUT);
};

// A warp copies whole rows. Padding becomes zeros.
__device__ inline void copy_pixels(Memory& memory, const float* x, const Strip& strip) {
#pragma unroll
  for (int first = 0; first < ROWS; first += THREADS / 32) {
    const unsigned row = first + threadIdx.x / 32;
    if (row >= ROWS) break;
    const int i = strip.row * STRIDE - PAD + row % K, left = strip.left * STRIDE - PAD + threadIdx.x % 32;
    const float* from = x + (((strip.image * C + int(row / K)) * H + i) * W + left);
#pragma unroll
    for (int j = 0; j < PITCH; j += 32)
      if (j + threadIdx.x % 32 < PITCH)
        copy_async<4>(&memory.pixels[row][j + threadIdx.x % 32], from + j, unsigned(i) < H && unsigned(left + j) < W);
  }
}

// One row of the filters. The zigzag lets each multiply-add share an operand with the last.
__device__ inline void add_row(float (&sums)[TILE_W][TILE_M], const Memory& memory, int row, int column, int quad) {
  const volatile float* line = &memory.pixels[row][column * STRIDE];
  Floats<READ> pixels[SPAN / READ];
#pragma unroll
  for (int j = 0; j < SPAN; j += READ)
    pixels[j / READ] = reinterpret_cast<const Floats<READ>&>(memory.pixels[row][column * STRIDE + j]);
#pragma unroll
  for (int tap = 0; tap < K; ++tap) {
    Floats<4> weights[TILE_M / 4];
#pragma unroll
    for (int q = 0; q < TILE_M / 4; ++q) weights[q] = memory.weights[row][tap][quad + q];
#pragma unroll
    for (int i = 0; i < TILE_W; ++i) {
      const int j = i * STRIDE + tap;
      const float pixel = VECTORS ? +pixels[j / READ].at[j % READ] : +line[j];
#pragma unroll
      for (int n = 0; n < TILE_M; ++n) {
        const int m = i % 2 ? TILE_M - 1 - n : n;
        sums[i][m] += pixel * weights[m / 4].at[m % 4];
      }
    }
  }
}

__global__ void __launch_bounds__(THREADS, 1)
conv(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ packed,
     const float* __restrict__ bias, const float* __restrict__ residual) {
  await_previous_kernel(packed, bias);
  extern __shared__ Memory shared_memory[];
  Memory& memory = shared_memory[0];
  const Strip strip;
  const int first_channel = strip.channel_tile * BLOCK_CHANNELS;
  copy_pixels(memory, x, strip);
  if (const int j = threadIdx.x; BIAS && j < BLOCK_CHANNELS)
    copy_async<4>(&memory.bias[j], bias + first_channel + j, first_channel + j < M);
  commit_copies();
  if (const int step = THREADS - 1 - threadIdx.x; step < STEPS) {
    const int row = step * SLICES, bytes = min(SLICES, ROWS - row) * sizeof(memory.weights[0]);
    Barrier& barrier = memory.has_arrived[step];
    barrier.init(1);
    publish_barriers();
    barrier.arrive_and_expect(bytes);
    copy_bytes(memory.weights[row], packed + (strip.channel_tile * ROWS + row) * K * BLOCK_CHANNELS, bytes, barrier);
    if (!EARLY) barrier.wait(0);
  }
  wait_for_copies<0>();
  __syncthreads();

  // Four neighbouring lanes form a square, so two of them want each read of either operand.
  const unsigned slice = threadIdx.x / (THREADS / SLICES), square = threadIdx.x % (THREADS / SLICES) / 4;
  const int column = (square % 4 * 2 + threadIdx.x % 2) * TILE_W, quad = (square / 4 * 2 + threadIdx.x / 2 % 2) * (TILE_M / 4);
  float sums[TILE_W][TILE_M] = {};
#pragma unroll 1
  for (int step = 0, row = slice; row < ROWS; ++step, row += SLICES) {
    if (EARLY) memory.has_arrived[step].wait(0);
    add_row(sums, memory, row, column, quad);
  }
  // Neighbours are swapped, which puts each sum in the other register bank than its weight.
#pragma unroll
  for (int i = 0; i < TILE_W; ++i)
#pragma unroll
    for (int m = 0; m < TILE_M; m += 4)
      memory.partials[slice][column + i][quad + m / 4] = {sums[i][m + 1], sums[i][m], sums[i][m + 3], sums[i][m + 2]};
  __syncthreads();

#pragma unroll
  for (int first = 0; first < BLOCK_W * BLOCK_CHANNELS / 4; first += THREADS) {
    const unsigned j = (first + threadIdx.x) % BLOCK_W, q = (first + threadIdx.x) / BLOCK_W;
    if (q >= BLOCK_CHANNELS / 4 || strip.left + j >= W_OUT) continue;
    float totals[4] = {};
#pragma unroll
    for (int s = 0; s < SLICES; ++s) {
      const Floats<4> part = memory.partials[s][j][q];
#pragma unroll
      for (int v = 0; v < 4; ++v) totals[v] += part.at[v ^ 1];
    }
#pragma unroll
    for (int v = 0; v < 4; ++v) {
      const int m = first_channel + 4 * q + v, index = ((strip.image * M + m) * H_OUT + strip.row) * W_OUT + strip.left + j;
      if (M % BLOCK_CHANNELS == 0 || m < M)
        y[index] = activate<ACTIVATION>(totals[v] + (BIAS ? memory.bias[4 * q + v] : 0) + (RESIDUAL ? residual[index] : 0));
    }
  }
}
