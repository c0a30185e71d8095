// Programmatic dependent launch: from Hopper on, a kernel may start while the one before it ends.
// `optimize` turns it on by defining DEPENDENT_LAUNCH and the two sizes to prefetch. Otherwise this is no code.
#pragma once
#ifndef KERNELLAB_DEPENDENT_LAUNCH  // a borrowed kernel and the code around it both include this
#define KERNELLAB_DEPENDENT_LAUNCH

inline namespace kernellab {

#if defined(DEPENDENT_LAUNCH) && __CUDA_ARCH__ >= 900

// The grid's first row of threads takes a line of 128 bytes each.
__device__ inline void prefetch_to_l2(const void* start, size_t bytes) {
  if (!start || blockIdx.y + blockIdx.z + threadIdx.y + threadIdx.z) return;
  for (size_t at = 128 * (blockIdx.x * size_t(blockDim.x) + threadIdx.x); at < bytes; at += 128 * size_t(gridDim.x) * blockDim.x)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const char*>(start) + at));
}

// A kernel that begins with this call may be launched early, and fetches its weights while it waits.
__device__ inline void await_previous_kernel(const void* weights = nullptr, const void* bias = nullptr,
                                             const void* tensor_map = nullptr) {
  prefetch_to_l2(weights, PREFETCHED_WEIGHT_BYTES);
  prefetch_to_l2(bias, PREFETCHED_BIAS_BYTES);
  if (tensor_map && threadIdx.x == 0) asm volatile("prefetch.tensormap [%0];" ::"l"(tensor_map));
  asm volatile("griddepcontrol.wait;" ::: "memory");
  // A compiler may move a load through a __restrict__ pointer above the wait, but not above a trap that
  // follows it. The clock is never negative.
  if (clock64() < 0) __trap();
  asm volatile("griddepcontrol.launch_dependents;");
}

#else

__device__ inline void await_previous_kernel(const void* = nullptr, const void* = nullptr, const void* = nullptr) {}

#endif

}  // namespace kernellab

#endif
