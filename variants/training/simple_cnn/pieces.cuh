// What simple-cnn's kernels have in common.
#pragma once

// Adds up each of COUNT values over the lanes that differ in the bits FROM down to TO. Two lanes swap
// every other value, so each round has half as many to send, and a lane ends up with a share of the sums.
template <int COUNT, int FROM, int TO>
__device__ inline void fold(float* values) {
  const bool is_upper = threadIdx.x & FROM;
#pragma unroll
  for (int i = 0; i < COUNT; i += 2) {
    const float even = values[i], odd = i + 1 < COUNT ? values[i + 1] : 0;
    values[i / 2] = (is_upper ? odd : even) + __shfl_xor_sync(0xffffffff, is_upper ? even : odd, FROM);
  }
  if constexpr (FROM > TO) fold<(COUNT + 1) / 2, FROM / 2, TO>(values);
}

// Which sum a fold over the whole warp leaves with this lane: its bits in reverse order.
__device__ inline int folded_index(int lane) {
  return lane / 16 + lane / 8 % 2 * 2 + lane / 4 % 2 * 4 + lane / 2 % 2 * 8 + lane % 2 * 16;
}

// The pixels under EACH pooled pixels that lie side by side.
template <int EACH>
struct Window {
  float at[6][2 * EACH + 4];

  __device__ void load(const float* corner) {
#pragma unroll
    for (int row = 0; row < 6; ++row)
#pragma unroll
      for (int j = 0; j < EACH + 2; ++j) {
        const float2 two = reinterpret_cast<const float2*>(corner + row * 28)[j];
        at[row][2 * j] = two.x, at[row][2 * j + 1] = two.y;
      }
  }

  // Under tap k, for corner i % 4 of pooled pixel i / 4.
  __device__ float under(int i, int k) const { return at[i % 4 / 2 + k / 5][i / 4 * 2 + i % 2 + k % 5]; }
};

// Four bytes of an image as the network's input.
__device__ inline float4 to_input(unsigned word) {
  auto pixel = [&](int byte) { return (word >> 8 * byte & 255) * (1 / 255.f); };
  return make_float4(pixel(0), pixel(1), pixel(2), pixel(3));
}

// ReLU and pooling together. A z that equals the result is a maximum and is not negative, so it gets the gradient.
__device__ inline float pool(const float* z) { return fmaxf(fmaxf(fmaxf(z[0], z[1]), fmaxf(z[2], z[3])), 0); }

// By the hardware's approximate exp and division, which are good to about 1e-6.
__device__ inline float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }
