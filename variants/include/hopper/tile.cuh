// One block's tile of a layer's product, for wgmma: `Channels` output channels by `Pixels` pixels.
//
// The sum runs over `Taps` of the filter, with `TapBytes` of input channels for each. A step takes `Depth` bytes of
// one tap, or what is left of it. Each warpgroup multiplies `Down` times 64 channels by all the pixels.
#pragma once
#include "warp_sums.cuh"
#include "wgmma.cuh"

template <Operand Type, int Channels, int Pixels, int Down, int Depth, int Taps, int TapBytes>
struct WarpgroupTile {
  static constexpr int STEPS_OF_TAP = (TapBytes + Depth - 1) / Depth, ALL_STEPS = Taps * STEPS_OF_TAP;
  static constexpr int SLICES = Depth / 32, LAST_SLICES = (TapBytes - 1) % Depth / 32 + 1;
  using Sums = WarpSums<Down, Pixels / 8>;

  // One step's operands in shared memory. The swizzle goes by address, and repeats after 8 rows.
  struct alignas(8 * Depth) Stage {
    char pixels[Pixels][Depth];
    char weights[Depth / 16][Channels][16];
  };

  static __device__ int slices(int step) { return step % STEPS_OF_TAP == STEPS_OF_TAP - 1 ? LAST_SLICES : SLICES; }
  static __device__ int weight_bytes(int step) { return slices(step) * 32 * Channels; }
  static __device__ int stage_bytes(int step) { return weight_bytes(step) + Pixels * Depth; }

  int first_channel, first_pixel;

  // The weights are packed as the stages hold them, step after step.
  __device__ const char* weights(const void* packed, int step) const {
    return static_cast<const char*>(packed) + size_t(first_channel * ALL_STEPS + step * Channels) * Depth;
  }

  __device__ Sums zeros() const { return Sums(first_channel + threadIdx.x / 32 * 16 * Down, first_pixel); }

  // Starts one step's products for warpgroup `group`, and does not wait for them.
  static __device__ void multiply(Sums& sums, const Stage& stage, int step, int group) {
    const auto left = plain_descriptor<Channels>(stage.weights[0][group * 64]);
    const auto right = swizzled_descriptor<Depth>(stage.pixels);
    if (slices(step) == SLICES) multiply_slices<SLICES>(sums, left, right);
    else multiply_slices<LAST_SLICES>(sums, left, right);
  }

  // A branch within a group would make the compiler end the group there.
  template <int Count>
  static __device__ void multiply_slices(Sums& sums, unsigned long long left, unsigned long long right) {
    begin_products();
#pragma unroll
    for (int slice = 0; slice < Count; ++slice)
#pragma unroll
      for (int i = 0; i < Down; ++i)  // descriptors count in 16 bytes
        Wgmma<Pixels>::template start<Type>(sums.at[i], left + 2 * slice * Channels + i * (Channels / Down), right + 2 * slice);
    commit_products();
  }

  // A loop whose barrier timed out comes here to trap. Given a trap within the loop, ptxas 13.0 adds a second wait for
  // it, and may then read the sums ahead of this one.
  static __device__ void finish(Sums& sums, bool timed_out) {
    wait_for_products<0>();
    pin_registers(sums.at);
    if (timed_out) __trap();
  }
};
