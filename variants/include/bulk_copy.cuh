// A bulk copy by Hopper's TMA: one instruction moves a contiguous range while the block computes.
#pragma once
#include "hopper/tma.cuh"

inline namespace kernellab {

// It lives in shared memory. One thread starts it and waits for it; the others see the data after a barrier.
struct BulkCopy {
  Barrier has_arrived;

  // Both addresses, and the size, must be multiples of 16.
  __device__ void start(void* to_shared, const void* from_global, int bytes) {
    has_arrived.init(1);
    publish_stores();
    has_arrived.arrive_and_expect(bytes);
    copy_bytes(to_shared, from_global, bytes, has_arrived);
  }

  __device__ void wait() { has_arrived.wait(0); }
};

}  // namespace kernellab
