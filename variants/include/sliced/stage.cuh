// One step's operands in shared memory, and a thread's share of their product.
#pragma once
#include "async_copy.cuh"

struct alignas(16) Quad {
  float at[4];
};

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

  // Adds this slice's DEPTH terms of the step.
  __device__ void multiply(const Stage& stage) {
    constexpr int unroll = UNROLL;
#pragma unroll unroll
    for (int done = 0; done < DEPTH; ++done) {
      const int k = slice * DEPTH + done;
      Quad pixels[TILE_PIXELS / 4], weights[TILE_CHANNELS / 4];
#pragma unroll
      for (int i = 0; i < TILE_PIXELS; i += 4) pixels[i / 4] = quad_at(stage.pixels[k][pixel(i)]);
#pragma unroll
      for (int j = 0; j < TILE_CHANNELS; j += 4) weights[j / 4] = quad_at(stage.weights[k][channel(j)]);
      // The order is a zigzag, so each multiply-add shares an operand with the last, and reads only two registers.
#pragma unroll
      for (int n = 0; n < TILE_PIXELS * TILE_CHANNELS; ++n) {
        constexpr int length = PIXEL_QUADS ? TILE_PIXELS : TILE_CHANNELS;
        const int line = n / length, along = line % 2 ? length - 1 - n % length : n % length;
        const int i = PIXEL_QUADS ? along : line, j = PIXEL_QUADS ? line : along;
        sums[i][j] += pixels[i / 4].at[i % 4] * weights[j / 4].at[j % 4];
      }
    }
  }
};
