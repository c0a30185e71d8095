// A barrier for all the blocks of a launch, which must all be on the card at once.
// Between `arrive` and `wait`, a block can do whatever does not depend on the others.
#pragma once

struct GridBarrier {
  unsigned* arrivals;  // in global memory: zero before the launch, and again after it
  unsigned expected = 0;

  // Releases what the block has written so far.
  __device__ void arrive() {
    expected += gridDim.x;
    __syncthreads();
    if (threadIdx.x == 0) asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(arrivals) : "memory");
  }

  __device__ void wait() {
    if (threadIdx.x == 0)
      for (const long long start = clock64(); arrived() < expected;)
        if (clock64() - start > 2'000'000'000) __trap();  // a block never started: fail, and do not hang the card
    __syncthreads();
  }

  // Follows the last `wait`. With the last block to get here, the count wraps around to zero.
  __device__ void close() {
    if (threadIdx.x == 0) atomicInc(arrivals, expected + gridDim.x - 1);
  }

  __device__ unsigned arrived() const {
    unsigned count;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(arrivals) : "memory");
    return count;
  }
};
