// Reductions over a warp's 32 lanes. Every lane gets the result.
#pragma once

inline namespace kernellab {

__device__ inline real warp_sum(real value) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(0xffffffff, value, distance);
  return value;
}

__device__ inline real warp_max(real value) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2)
    value = max(value, __shfl_xor_sync(0xffffffff, value, distance));
  return value;
}

// Lanes under `count` bring a logit each and get its probability. The largest goes first, or exp may overflow.
__device__ inline real warp_softmax(real logit, int count) {
  const bool takes_part = threadIdx.x % 32 < count;
  const real largest = warp_max(takes_part ? logit : real(-1e30));
  const real power = takes_part ? exp(logit - largest) : 0;
  return power / warp_sum(power);
}

}  // namespace kernellab
