// Winograd is a GEMM at each of SIDE x SIDE points, whose results are combined. `sliced` has several GEMMs in a block
// too, whose results are added. So here a slice is a point, and a "pixel" is a tile of outputs. The input transform
// happens on the way into shared memory, and the output transform takes the place of the addition of the slices.
#pragma once
#include "sliced/partials.cuh"
#include "sliced/totals.cuh"

using real = float;
#include "winograd_matrices.cuh"

using Square = Matrix<float, SIDE, SIDE>;

// A thread may leave its last pixel or channel idle, so that 28 of a block's 32 are used. This is the number of the
// one at `place` in a stage, or NOTHING.
enum : unsigned { NOTHING = 1 << 30 };

template <int Places, int Idle>
__device__ inline unsigned number_at(unsigned place) {
  constexpr unsigned whole = Places - 4 * Idle;
  return Idle == 0 || place < whole ? place : place % 4 == 3 ? NOTHING : place - (place - whole) / 4;
}

__device__ inline unsigned tile_at(unsigned place) { return number_at<BLOCK_PIXELS, IDLE_PIXELS * ACROSS>(place); }
__device__ inline unsigned channel_at(unsigned place) { return number_at<BLOCK_CHANNELS, IDLE_CHANNELS * DOWN>(place); }

// A thread takes the filter of one output and one input channel. A step's terms are [point][input channel].
__global__ void transform_filters(float* packed, const float* w) {
  const int c = blockIdx.x % (STEPS * DEPTH), m = blockIdx.x / (STEPS * DEPTH) * USED_CHANNELS + channel_at(threadIdx.x);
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

// LOADERS threads, from FIRST_LOADER on, load the pixels. Each takes the same tile in every step, in a few of
// the step's channels. Its pixels wait in registers.
struct Inputs {
  static constexpr int APART = LOADERS / BLOCK_PIXELS, COUNT = (DEPTH + APART - 1) / APART;
  const Corner corner;
  Square pixels[COUNT];

  static __device__ int channel(int n) { return n * APART + (threadIdx.x - FIRST_LOADER) / BLOCK_PIXELS; }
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

// Every thread that multiplied calls this, once nothing uses the memory of `partials`.
__device__ inline void write_outputs(const ThreadTile& tile, Partials& partials, Totals& totals, const Work& work, float* y,
                                     const float* residual, int tiles) {
  partials.store(tile);
  __syncthreads();
  constexpr unsigned tiles_by_channels = BLOCK_PIXELS * BLOCK_CHANNELS;
  // A thread transforms one tile in one channel, whose outputs take the place of its first points.
#pragma unroll
  for (unsigned first = 0; first < tiles_by_channels; first += THREADS) {
    const unsigned n = first + threadIdx.x;
    if (first + THREADS > tiles_by_channels && n >= tiles_by_channels) break;
    const auto point = [&](int p) -> float& { return partials.one(p, n / BLOCK_PIXELS, n % BLOCK_PIXELS); };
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
      sums.at[v] = partials.one(quad / BLOCK_PIXELS % quads * 4 + v, quad / (BLOCK_PIXELS * quads), quad % BLOCK_PIXELS);
    return sums;
  };
  const auto place_of = [&](unsigned quad, int v) {
    const unsigned channel = channel_at(quad / (BLOCK_PIXELS * quads)), m = work.first_channel + channel;
    const unsigned of_layer = work.first_pixel + tile_at(quad % BLOCK_PIXELS), output = quad / BLOCK_PIXELS % quads * 4 + v;
    const Corner corner(of_layer);
    const unsigned i = corner.top + output / TILE, j = corner.left + output % TILE;
    return Place{of_layer < tiles && m < Y_CHANNELS && i < H_OUT && j < W_OUT, IDLE_CHANNELS ? channel % NOTHING : channel,
                 ((corner.image * Y_CHANNELS + m) * H_OUT + i) * W_OUT + j};
  };
  totals.finish<WRITE>(work, sum_of, place_of, y, residual);
}
