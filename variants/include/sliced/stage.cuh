// One step's operands in shared memory, and a thread's share of their product.
#pragma once
#include "async_copy.cuh"

using Quad = Aligned<float, 4>;

__device__ inline void operator+=(Quad& sum, Quad part) {
#pragma unroll
  for (int v = 0; v < 4; ++v) sum.at[v] += part.at[v];
}

__device__ inline Quad quad_at(const float& first) { return reinterpret_cast<const Quad&>(first); }

struct alignas(16) Stage {
  float weights[STEP_TERMS][BLOCK_CHANNELS];
  float pixels[STEP_TERMS][BLOCK_PIXELS + 4 * TRANSPOSES];  // 4 more, so that transposing has no bank conflicts
};

// The weights are packed as the stages hold them: [tile of channels][step][term][channel].
__device__ inline void copy_weights(Stage& stage, const float* packed, int channel_tile, int step) {
  constexpr int floats = STEP_TERMS * BLOCK_CHANNELS;
  const float* from = packed + ((channel_tile * STEPS + step) * floats + 4 * threadIdx.x);
#pragma unroll
  for (int i = 0; i < floats; i += 4 * THREADS)
    if (i + 4 * THREADS <= floats || i + 4 * threadIdx.x < floats)
      copy_async<16>(&stage.weights[0][0] + i + 4 * threadIdx.x, from + i);
}

// A slice is ACROSS x DOWN threads, which cover the block's tile. Four neighbouring lanes form a square, so two of
// them want each 16 bytes of either operand. Shared memory then serves the warp in two cycles, and not in four.
struct ThreadTile {
  const int square = threadIdx.x / 4;
  const int across = square % (ACROSS / 2) * 2 + threadIdx.x % 2;
  const int down = square / (ACROSS / 2) % (DOWN / 2) * 2 + threadIdx.x / 2 % 2;
  const int slice = SLICES > 1 ? threadIdx.x / (ACROSS * DOWN) : 0;
  float sums[TILE_PIXELS][TILE_CHANNELS] = {};

  // Where sums[i][j] lies in the block's tile. Neighbouring threads read neighbouring addresses.
  __device__ int pixel(int i) const { return (i / 4 * ACROSS + across) * 4 + i % 4; }
  __device__ int channel(int j) const { return (j / 4 * DOWN + down) * 4 + j % 4; }

  struct Operands {
    Quad pixels[TILE_PIXELS / 4], weights[TILE_CHANNELS / 4];
  };

  __device__ Operands read(const Stage& stage, int term) const {
    Operands operands;
    const int k = slice * DEPTH + term;
#pragma unroll
    for (int i = 0; i < TILE_PIXELS; i += 4) operands.pixels[i / 4] = quad_at(stage.pixels[k][pixel(i)]);
#pragma unroll
    for (int j = 0; j < TILE_CHANNELS; j += 4) operands.weights[j / 4] = quad_at(stage.weights[k][channel(j)]);
    return operands;
  }

  // The order is a zigzag, so each multiply-add shares an operand with the last, and reads only two registers.
  __device__ void multiply(const Operands& operands) {
    constexpr int pixels = TILE_PIXELS - IDLE_PIXELS, channels = TILE_CHANNELS - IDLE_CHANNELS;
#pragma unroll
    for (int n = 0; n < pixels * channels; ++n) {
      constexpr int length = PIXEL_QUADS ? pixels : channels;
      const int line = n / length, along = line % 2 ? length - 1 - n % length : n % length;
      const int i = PIXEL_QUADS ? along : line, j = PIXEL_QUADS ? line : along;
      sums[i][j] += operands.pixels[i / 4].at[i % 4] * operands.weights[j / 4].at[j % 4];
    }
  }

  // Adds this slice's DEPTH terms of the step.
  template <int Unroll>
  __device__ void multiply(const Stage& stage) {
#pragma unroll Unroll
    for (int term = 0; term < DEPTH; ++term) multiply(read(stage, term));
  }
};
