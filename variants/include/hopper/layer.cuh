// What the wgmma kernels of a layer share: a block's tile of the product, BLOCK_CHANNELS by BLOCK_PIXELS.
//
// The sum runs over the filter's TAPS, with PIXEL_BYTES of input channels for each. A step takes DEPTH bytes of one
// tap, or what is left of it. Each warpgroup multiplies DOWN times 64 channels by all the pixels.
#pragma once
#include "pixel_maps.cuh"
#include "tensor_layer.cuh"
#include "wgmma.cuh"

constexpr int STEPS_OF_TAP = STEPS / TAPS;
constexpr int SLICES = DEPTH / 32, LAST_SLICES = (PIXEL_BYTES - 1) % DEPTH / 32 + 1;
using Sums = WarpSums<DOWN, BLOCK_PIXELS / 8>;

// One step's operands in shared memory. The swizzle goes by address, and repeats after 8 rows.
struct alignas(8 * DEPTH) Stage {
  char pixels[BLOCK_PIXELS][DEPTH];
  char weights[DEPTH / 16][BLOCK_CHANNELS][16];
};

__device__ inline int slices(int step) { return step % STEPS_OF_TAP == STEPS_OF_TAP - 1 ? LAST_SLICES : SLICES; }
__device__ inline int weight_bytes(int step) { return slices(step) * 32 * BLOCK_CHANNELS; }
__device__ inline int stage_bytes(int step) { return weight_bytes(step) + sizeof(Stage::pixels); }

// The weights are packed as the stages hold them, step after step.
__global__ void pack(float* packed, const real* w) {
  pack_weights<BLOCK_CHANNELS, DOWN, STEPS_OF_TAP * DEPTH / 16, STEPS * DEPTH / 16>(packed, w);
}

struct Tile {
  int first_channel, first_pixel;

  // Channels change fastest, so blocks that run together read the same pixels.
  __device__ Tile(unsigned index)
      : first_channel(index % CHANNEL_TILES * BLOCK_CHANNELS), first_pixel(index / CHANNEL_TILES * BLOCK_PIXELS) {}

  __device__ void copy_pixels(Stage& stage, const TensorMap& map, unsigned step, Barrier& full) const {
    constexpr int channels = DEPTH / (REORDERS ? 4 : sizeof(real));  // the reordered copy is mapped as words
    copy_tap(stage.pixels, map, Window(first_pixel), step / STEPS_OF_TAP, step % STEPS_OF_TAP * channels, full);
  }

  __device__ void copy_weights(Stage& stage, const float* packed, int step, Barrier& full) const {
    const float* first = packed + size_t(first_channel * STEPS + step * BLOCK_CHANNELS) * (DEPTH / 4);
    copy_bytes(stage.weights, first, weight_bytes(step), full);
  }

  // This warp's sums: as zeros, or as bias + residual.
  __device__ Sums zeros() const { return Sums(first_channel + threadIdx.x / 32 * 16 * DOWN, first_pixel); }
  __device__ Sums start(const LayerOutput& output) const {
    Sums sums = zeros();
    sums.start(output);
    pin_registers(sums.at);
    return sums;
  }
};

// A branch within a group would make the compiler end the group there, so each count of slices has its own code.
template <int Slices>
__device__ inline void start_slices(Sums& sums, unsigned long long weights, unsigned long long pixels) {
  wgmma_fence();
#pragma unroll
  for (int slice = 0; slice < Slices; ++slice)
#pragma unroll
    for (int i = 0; i < DOWN; ++i) {  // descriptors count in 16 bytes
      const int row = 2 * slice * BLOCK_CHANNELS + i * (BLOCK_CHANNELS / DOWN);
      Wgmma<BLOCK_PIXELS>::start<OPERAND>(sums.at[i], weights + row, pixels + 2 * slice);
    }
  wgmma_commit();
}

// Starts one step's products for a warpgroup, and does not wait for them.
__device__ inline void start_products(Sums& sums, const Stage& stage, int step, int group) {
  const auto weights = plain_descriptor<BLOCK_CHANNELS>(stage.weights[0][group * 64]);
  const auto pixels = swizzled_descriptor<DEPTH>(stage.pixels);
  if (slices(step) == SLICES) start_slices<SLICES>(sums, weights, pixels);
  else start_slices<LAST_SLICES>(sums, weights, pixels);
}

// Waits for all products, so that the sums may be read. A loop whose barrier timed out comes here to trap: given a
// trap within the loop, ptxas 13.0 adds a second wait for it, and may then read the sums ahead of this one.
__device__ inline void finish_products(Sums& sums, bool timed_out = false) {
  wgmma_wait<0>();
  pin_registers(sums.at);
  if (timed_out) __trap();
}
