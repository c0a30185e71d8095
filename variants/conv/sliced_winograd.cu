/* kernellab
op = "conv"
idea = "Winograd in one launch: a slice of the block for each of the 16 points, and a cluster that splits the channels."
parent = "sliced"
algorithm = "fast"
saving = "K * K * H_OUT * W_OUT / (SLICES * TILES_DOWN * TILES_ACROSS)"
supports = ["epilogue"]
define = ["C", "H", "W", "K", "PAD", "H_OUT", "W_OUT", "BIAS", "RESIDUAL", "ACTIVATION"]
coarsening = "TILE_PIXELS * TILE_CHANNELS"
when = [
  "K in [3, 5] and STRIDE == 1 and Y_PLANE > 1  # the transforms are for small filters that move one pixel at a time",
  "C >= 8 and M >= 8  # only many input and output channels repay the transforms",
  "max(B * C * (H + 2 * PAD) * (W + 2 * PAD), TILE * TILE * (PIXELS + 64) * M, PACKED) < 2**30  # offsets are 32-bit",
  "ARCH == 90 or SPLITS == 1  # clusters are Hopper's",
  "C <= SPLITS * (96 if SIDE == 8 else 512)  # a longer sum would lose too much to rounding",
  "BLOCK_PIXELS % (2 * TILE_PIXELS) == 0 and BLOCK_CHANNELS % (2 * TILE_CHANNELS) == 0 and THREADS % 32 == 0",
  "128 <= THREADS <= 512 and BLOCK_PIXELS * DEPTH <= 2 * THREADS and THREADS % BLOCK_PIXELS == 0",
  "SPLITS <= STEPS and SHARED_BYTES <= SHARED_LIMIT",
  "SPLITS == 1 or BLOCKS <= 4 * SMS or C > 512  # the card is full without a split",
  "ARCH != 90 or BLOCKS >= 0.7 * SMS or SPLITS >= min(8, STEPS // 2)  # it would leave multiprocessors idle",
  "round_up(PIXELS, BLOCK_PIXELS) <= max(1.35 * PIXELS, round_up(PIXELS, 16))",
]

[params]
BLOCK_PIXELS = [32, 16, 64]  # each is a tile of outputs
BLOCK_CHANNELS = [32, 16, 48, 64]
TILE_PIXELS = [8, 4]
TILE_CHANNELS = [8, 4, 12, 16]
SPLITS = [1, 2, 3, 4, 5, 6, 7, 8]
DEPTH = [8, 4, 16]
STAGES = [3, 2, 4]
TILE = [2, 4]  # a tile is TILE x TILE outputs
PREFETCH = [3, 0]  # steps ahead

[derived]
SIDE = "TILE + K - 1"
SLICES = "SIDE * SIDE"
TILES_DOWN = "ceil_div(H_OUT, TILE)"
TILES_ACROSS = "ceil_div(W_OUT, TILE)"
PIXELS = "B * TILES_DOWN * TILES_ACROSS"
Y_CHANNELS = "M"
Y_PLANE = "H_OUT * W_OUT"
PIXEL_QUADS = "1"
UNROLL = "DEPTH"
TRANSPOSES = "0"
ACROSS = "BLOCK_PIXELS // TILE_PIXELS"
DOWN = "BLOCK_CHANNELS // TILE_CHANNELS"
THREADS = "ACROSS * DOWN * SLICES"
STEP_TERMS = "SLICES * DEPTH"
STEPS = "ceil_div(C, DEPTH)"
CHANNEL_TILES = "ceil_div(M, BLOCK_CHANNELS)"
BLOCKS = "CHANNEL_TILES * ceil_div(PIXELS, BLOCK_PIXELS) * SPLITS"
PACKED = "CHANNEL_TILES * STEPS * STEP_TERMS * BLOCK_CHANNELS"
TILE_QUADS = "BLOCK_PIXELS * BLOCK_CHANNELS * TILE * TILE // 4"
WRITE = "gcd(W_OUT, TILE)"
STAGE_FLOATS = "STEP_TERMS * (BLOCK_PIXELS + BLOCK_CHANNELS)"
PARTIAL_FLOATS = "SLICES * (BLOCK_PIXELS + 4) * BLOCK_CHANNELS"
INBOX_FLOATS = "4 * round_up(TILE_QUADS, SPLITS) if SPLITS > 1 else 0"
SHARED_BYTES = "4 * (max(STAGES * STAGE_FLOATS, PARTIAL_FLOATS) + INBOX_FLOATS + 4 + BLOCK_CHANNELS)"
REGISTERS = "TILE_PIXELS * TILE_CHANNELS + 64"
RESIDENT = "max(1, min(65536 // (THREADS * REGISTERS), SHARED_LIMIT // SHARED_BYTES, ceil_div(BLOCKS, SMS)))"

[workspace]
packed = "PACKED"

[[prepare]]
kernel = "transform_filters"
args = ["packed", "w"]
block = ["BLOCK_CHANNELS"]
grid = ["CHANNEL_TILES * STEPS * DEPTH"]

[[launch]]
kernel = "conv"
args = ["y", "x", "packed", "bias", "residual", "PIXELS"]
block = ["THREADS"]
grid = ["BLOCKS"]
shared = "SHARED_BYTES"
*/
// F(2x2, 3x3) is a GEMM at each of 16 points, whose results are combined. `sliced` has 16 GEMMs in a block too, whose
// results are added. So here a slice is a point and a "pixel" is a tile of 2x2 outputs. The input transform happens
// on the way into shared memory, and the output transform takes the place of the addition of the slices.
#include "sliced/partials.cuh"
#include "sliced/totals.cuh"

using real = float;
#include "winograd_matrices.cuh"

using Square = Matrix<float, SIDE, SIDE>;

// A thread takes the filter of one output and one input channel. A step's terms are [point][input channel].
__global__ void transform_filters(float* packed, const float* w) {
  const int c = blockIdx.x % (STEPS * DEPTH), m = blockIdx.x / (STEPS * DEPTH) * BLOCK_CHANNELS + threadIdx.x;
  Matrix<double, K, K> taps = {};
  if (m < Y_CHANNELS && c < C)
    for (int i = 0; i < K * K; ++i) taps.at[i / K][i % K] = w[(m * C + c) * K * K + i];
  constexpr auto matrix = filter_matrix();
  const auto values = transform(matrix, taps);
  float* to = packed + (blockIdx.x / DEPTH * STEP_TERMS + c % DEPTH) * BLOCK_CHANNELS + threadIdx.x;
#pragma unroll
  for (int p = 0; p < SLICES; ++p) to[p * DEPTH * BLOCK_CHANNELS] = values.at[p / SIDE][p % SIDE];
}

// The first output of a tile, which is counted through all images.
struct Corner {
  int image, top, left;

  __device__ explicit Corner(unsigned tile)
      : image(tile / (TILES_DOWN * TILES_ACROSS)), top(tile / TILES_ACROSS % TILES_DOWN * TILE), left(tile % TILES_ACROSS * TILE) {}
};

// A thread takes the same tile in every step, in a few of the step's channels. Its pixels wait in registers.
struct Inputs {
  static constexpr int APART = THREADS / BLOCK_PIXELS, COUNT = (DEPTH + APART - 1) / APART;
  const Corner corner;
  Square pixels[COUNT];

  static __device__ int channel(int n) { return n * APART + threadIdx.x / BLOCK_PIXELS; }
  static __device__ bool has(int n) { return (n + 1) * APART <= DEPTH || channel(n) < DEPTH; }

  __device__ void load(const float* x, int step) {
    const int top = corner.top - PAD, left = corner.left - PAD;
#pragma unroll
    for (int n = 0; n < COUNT; ++n) {
      if (!has(n)) break;
      const int c = step * DEPTH + channel(n);
      const float* from = x + (((corner.image * C + c) * H + top) * W + left);
#pragma unroll
      for (int r = 0; r < SIDE; ++r)
#pragma unroll
        for (int s = 0; s < SIDE; ++s)
          if (unsigned(top + r) < H && unsigned(left + s) < W)  // the padding stays zero from the start
            pixels[n].at[r][s] = C % DEPTH == 0 || c < C ? from[r * W + s] : 0;
    }
  }

  // One step is too short for a load from DRAM. So the pixels that no earlier tile has are asked into L2 sooner.
  __device__ void prefetch(const float* x, int step) const {
#pragma unroll
    for (int n = 0; n < COUNT; ++n) {
      const int c = step * DEPTH + channel(n);
#pragma unroll
      for (int r = 0; r < TILE; ++r)
        if (const int i = min(corner.top + r, H - 1), j = min(corner.left, W - 1); has(n) && c < C)
          asm volatile("prefetch.global.L2 [%0];" ::"l"(x + (((corner.image * C + c) * H + i) * W + j)));
    }
  }

  __device__ void store_transformed(Stage& stage) const {
#pragma unroll
    for (int n = 0; n < COUNT; ++n) {
      if (!has(n)) break;
      constexpr auto matrix = input_matrix();
      const Square values = transform(matrix, pixels[n]);
#pragma unroll
      for (int p = 0; p < SLICES; ++p)
        stage.pixels[p * DEPTH + channel(n)][threadIdx.x % BLOCK_PIXELS] = values.at[p / SIDE][p % SIDE];
    }
  }
};

struct Memory {
  union {
    Stage stages[STAGES];
    Partials partials;
  };
  Totals totals;
};

__global__ void __launch_bounds__(THREADS, RESIDENT) IN_CLUSTERS
conv(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ packed,
     const float* __restrict__ bias, const float* __restrict__ residual, int tiles) {
  extern __shared__ Memory shared_memory[];
  Memory& memory = shared_memory[0];
  const Work work;
  Inputs inputs = {Corner(min(work.first_pixel + int(threadIdx.x % BLOCK_PIXELS), tiles - 1))};
  const auto fetch_weights = [&](int step, Stage& stage) {
    if (step < work.end_step) copy_weights(stage, packed, work.channel_tile, step);
    commit_copies();
  };
  fetch_weights(work.first_step, memory.stages[0]);
  inputs.load(x, work.first_step);
#pragma unroll
  for (int ahead = 1; ahead < STAGES - 1; ++ahead) fetch_weights(work.first_step + ahead, memory.stages[ahead]);
#pragma unroll
  for (int ahead = 1; ahead < PREFETCH; ++ahead) inputs.prefetch(x, work.first_step + ahead);
  memory.totals.open(work, bias);

  ThreadTile tile;
  int full = 0, empty = STAGES - 1;
#pragma unroll 1
  for (int step = work.first_step; step < work.end_step; ++step) {
    inputs.store_transformed(memory.stages[full]);
    if (step + 1 < work.end_step) inputs.load(x, step + 1);
    if (PREFETCH) inputs.prefetch(x, step + PREFETCH);
    wait_for_copies<STAGES - 2>();
    __syncthreads();  // this step is whole, and everyone has finished the last one
    fetch_weights(step + STAGES - 1, memory.stages[empty]);
    tile.multiply(memory.stages[full]);
    empty = full;
    full = full == STAGES - 1 ? 0 : full + 1;
  }

  __syncthreads();  // the partial sums take the stages' place
  memory.partials.store(tile);
  __syncthreads();
  constexpr unsigned tiles_by_channels = BLOCK_PIXELS * BLOCK_CHANNELS;
  // A thread transforms one tile in one channel, whose outputs take the place of its first points.
#pragma unroll
  for (unsigned first = 0; first < tiles_by_channels; first += THREADS) {
    const unsigned n = first + threadIdx.x;
    if (first + THREADS > tiles_by_channels && n >= tiles_by_channels) break;
    const auto point = [&](int p) -> float& { return memory.partials.one(p, n / BLOCK_PIXELS, n % BLOCK_PIXELS); };
    Square values;
#pragma unroll
    for (int p = 0; p < SLICES; ++p) values.at[p / SIDE][p % SIDE] = point(p);
    constexpr auto matrix = output_matrix();
    const auto outputs = transform(matrix, values);
#pragma unroll
    for (int p = 0; p < TILE * TILE; ++p) point(p) = outputs.at[p / TILE][p % TILE];
  }

  // Quads are counted as [channel][quad of a tile][tile].
  constexpr unsigned quads = TILE * TILE / 4;
  const auto sum_of = [&](unsigned quad) {
    Quad sums;
#pragma unroll
    for (int v = 0; v < 4; ++v)
      sums.at[v] = memory.partials.one(quad / BLOCK_PIXELS % quads * 4 + v, quad / (BLOCK_PIXELS * quads), quad % BLOCK_PIXELS);
    return sums;
  };
  const auto place_of = [&](unsigned quad, int v) {
    const unsigned channel = quad / (BLOCK_PIXELS * quads), m = work.first_channel + channel;
    const unsigned of_layer = work.first_pixel + quad % BLOCK_PIXELS, output = quad / BLOCK_PIXELS % quads * 4 + v;
    const Corner corner(of_layer);
    const unsigned i = corner.top + output / TILE, j = corner.left + output % TILE;
    return Place{of_layer < tiles && m < Y_CHANNELS && i < H_OUT && j < W_OUT, channel,
                 ((corner.image * Y_CHANNELS + m) * H_OUT + i) * W_OUT + j};
  };
  memory.totals.finish<WRITE>(work, sum_of, place_of, y, residual);
}
