// Combines one value from each of a block's THREADS threads, and gives all of them the result.
#pragma once

struct Add {
  __device__ float operator()(float a, float b) const { return a + b; }
};
struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

template <class Combine>
__device__ float block_reduce(float value, Combine combine) {
  // Lanes whose numbers differ in one bit swap values. After five swaps, each has the warp's result.
  for (int bit = 16; bit > 0; bit /= 2) value = combine(value, __shfl_xor_sync(0xffffffff, value, bit));
  if (THREADS == 32) return value;

  __shared__ float of_warp[THREADS / 32];
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = of_warp[0];
  for (int warp = 1; warp < THREADS / 32; warp++) value = combine(value, of_warp[warp]);
  __syncthreads();  // before another call writes of_warp
  return value;
}
