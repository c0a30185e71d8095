// cp.async: copies from global to shared memory that use no register and do not stall the thread.
#pragma once
#include "aligned.cuh"
#include "shared_address.cuh"

inline namespace kernellab {

// Starts to copy 4, 8 or 16 bytes, or to write zeros if the source is not `valid`.
template <int BYTES>
__device__ inline void copy_async(void* to_shared, const void* from_global, bool valid = true) {
#if __CUDA_ARCH__ >= 800
  const unsigned to = shared_address(to_shared);
  const int valid_bytes = valid ? BYTES : 0;
  if constexpr (BYTES == 16)  // only 16-byte copies may go past L1
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from_global), "r"(valid_bytes));
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from_global), "n"(BYTES),
                 "r"(valid_bytes));
#else  // older cards copy at once
  using Words = Aligned<unsigned, BYTES / 4>;
  *static_cast<Words*>(to_shared) = valid ? *static_cast<const Words*>(from_global) : Words{};
#endif
}

// Makes one group of the copies that this thread has started since the last group.
__device__ inline void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all but this thread's PENDING newest groups. Other threads see the data after a barrier.
template <int PENDING>
__device__ inline void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

}  // namespace kernellab
