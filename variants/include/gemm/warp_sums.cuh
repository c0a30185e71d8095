// A warp's part of y[pixel][channel], and its way to and from memory.
//
// Output channels are the rows of the tensor cores' product and pixels its columns, because the columns may be any
// multiple of 8. Of each 16 x 8 fragment a lane holds two rows that are 8 apart (mma.cuh). The weights are packed in
// such an order that all the rows of a lane are neighbouring channels, so one store writes them, with no transposing.
#pragma once
#include "epilogue.cuh"
#include "operand_types.cuh"

inline namespace kernellab {

// The channel that a row of a block's packed weights stands for. The rows are [Down][warps][2][8 groups of lanes].
template <int BlockChannels, int Down>
__device__ inline int channel_of_row(int row) {
  const int fragment = row / (BlockChannels / Down), warp = row % (BlockChannels / Down) / 16;
  return (warp * 8 + row % 8) * 2 * Down + 2 * fragment + row % 16 / 8;
}

// y = activation(sum + bias + residual). `Plane` is 1 for NHWC, and the pixels of one image for NCHW. In NHWC, each
// pixel of y may have `Gap` further channels, which are left alone.
template <class Value, int Channels, int Plane, bool HasBias, bool HasResidual, int Kind, int Gap = 0>
struct Output {
  static constexpr bool HAS_PLANES = Plane > 1;
  Value* y;
  const Value *bias, *residual;
  int pixels;

  static __device__ long long offset(int pixel, int channel) {
    if constexpr (Plane == 1) return (long long)pixel * Channels + channel;
    else return size_t(unsigned(pixel) / Plane) * (Channels * Plane) + unsigned(pixel) % Plane + channel * Plane;
  }

  // Past the edges it repeats the last value, which nobody stores. With no branch, all loads can be in flight at once.
  template <int Count, int Step>
  static __device__ void add(Aligned<float, Count>& sum, const Value* channels, int first) {
    Aligned<Value, Count> run;
    if constexpr (Step == 1 && Channels % Count == 0) {
      run = *reinterpret_cast<const decltype(run)*>(channels + min(first, Channels - Count));
    } else {
#pragma unroll
      for (int i = 0; i < Count; ++i) run.at[i] = channels[min(first + i, Channels - 1) * Step];
    }
#pragma unroll
    for (int i = 0; i < Count; ++i) sum.at[i] += float(run.at[i]);
  }

  template <int Count>
  __device__ Aligned<float, Count> addends(int pixel, int channel) const {
    Aligned<float, Count> sum;
#pragma unroll
    for (float& each : sum.at) each = -0.f;  // the zero that the compiler may leave out of a sum
    if constexpr (HasBias) add<Count, 1>(sum, bias, channel);
    if constexpr (HasResidual) add<Count, Plane>(sum, residual + offset(min(pixel, pixels - 1), 0), channel);
    return sum;
  }

  template <int Count>
  __device__ void store(int pixel, int channel, const Aligned<float, Count>& sum) const {
    Aligned<Value, Count> run;
#pragma unroll
    for (int i = 0; i < Count; ++i) run.at[i] = Value(activate<Kind>(sum.at[i]));
    Value* first = y + (offset(pixel, channel) + (long long)pixel * Gap);
    if constexpr (Plane == 1 && Channels % Count == 0 && Gap % Count == 0) {
      if (pixel < pixels && channel < Channels) *reinterpret_cast<decltype(run)*>(first) = run;
    } else {
#pragma unroll
      for (int i = 0; i < Count; ++i)
        if (pixel < pixels && channel + i < Channels) first[i * Plane] = run.at[i];
    }
  }
};

// Transposes a square of values among Count lanes that lie Distance apart: value j of the i-th lane changes places
// with value i of the j-th.
template <int Distance, int Count>
__device__ inline void transpose_among_lanes(float (&values)[Count]) {
#pragma unroll
  for (int bit = 1; bit < Count; bit *= 2) {
    const bool is_upper = threadIdx.x & Distance * bit;
#pragma unroll
    for (int j = 0; j < Count; ++j) {
      if (j & bit) continue;
      const float got = __shfl_xor_sync(~0u, is_upper ? values[j] : values[j + bit], Distance * bit);
      values[j] = is_upper ? got : values[j], values[j + bit] = is_upper ? values[j + bit] : got;
    }
  }
}

// Down x Across fragments: 16 * Down channels of 8 * Across pixels.
template <int Down, int Across>
struct WarpSums {
  static constexpr int RUN = 2 * Down;
  float at[Down][4 * Across] = {};
  int first_channel, first_pixel;  // of this lane

  WarpSums() = default;
  __device__ WarpSums(int warp_channel, int warp_pixel)
      : first_channel(warp_channel + threadIdx.x % 32 / 4 * RUN), first_pixel(warp_pixel + threadIdx.x % 4 * 2) {}

  // A lane has 2 * Across pixels, in pairs.
  __device__ int pixel(int j) const { return first_pixel + j / 2 * 8 + j % 2; }
  __device__ float& sum(int i, int j) { return at[i / 2][j / 2 * 4 + i % 2 * 2 + j % 2]; }

  // The sums start as bias + residual. These loads need no further registers, and overlap the first copies.
  template <class Out>
  __device__ void start(const Out& output) {
#pragma unroll
    for (int j = 0; j < 2 * Across; ++j) {
      const auto run = output.template addends<RUN>(pixel(j), first_channel);
#pragma unroll
      for (int i = 0; i < RUN; ++i) sum(i, j) = run.at[i];
    }
  }

  template <class Out>
  __device__ void store(const Out& output) {
    if constexpr (Out::HAS_PLANES && Across >= 4) store_by_channel(output);
    else store_by_pixel(output);
  }

  template <class Out>
  __device__ void store_by_pixel(const Out& output) {
#pragma unroll
    for (int j = 0; j < 2 * Across; ++j) {
      Aligned<float, RUN> run;
#pragma unroll
      for (int i = 0; i < RUN; ++i) run.at[i] = sum(i, j);
      output.store(pixel(j), first_channel, run);
    }
  }

  // In NCHW a fragment's store would touch 8 channels, and fill no sector. So the lanes trade 8 pixels of one channel
  // for 8 channels of one pixel, and each store of the warp is 32 neighbouring pixels.
  template <class Out>
  __device__ void store_by_channel(const Out& output) {
    const int group = threadIdx.x % 32 / 4;
#pragma unroll
    for (int first = 0; first < 2 * Across; first += 8) {
      Aligned<float, 8 * RUN> run;
#pragma unroll
      for (int i = 0; i < RUN; ++i) {
        float values[8];
#pragma unroll
        for (int j = 0; j < 8; ++j) values[j] = sum(i, min(first + j, 2 * Across - 1));
        transpose_among_lanes<4>(values);
#pragma unroll
        for (int j = 0; j < 8; ++j) run.at[j * RUN + i] = values[j];
      }
      if (first + group < 2 * Across) output.store(pixel(first + group), first_channel - group * RUN, run);
    }
  }
};

}  // namespace kernellab
