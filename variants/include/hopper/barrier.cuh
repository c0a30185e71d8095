// An mbarrier: a counter in shared memory that both threads and TMA signal. A phase ends when all its
// arrivals have come, and all the bytes that they announced. Then the next phase begins.
#pragma once
#include "shared_address.cuh"

inline namespace kernellab {

struct Barrier {
  unsigned long long state;

  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  __device__ void arrive_and_expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }

  // The barrier knows only whether its phase is odd or even, so a caller must not fall two phases behind.
  __device__ bool has_ended(unsigned phase) {
    unsigned ended;
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                 : "=r"(ended) : "r"(shared_address(this)), "r"(phase % 2) : "memory");
    return ended;
  }

  // Waits for the phase to end. Gives up after about a second, so that a miscounted barrier cannot hang the card.
  __device__ bool try_wait(unsigned phase) {
    if (has_ended(phase)) return true;
    const long long deadline = clock64() + 2'000'000'000;
    while (clock64() < deadline)
      if (has_ended(phase)) return true;
    return false;
  }

  // Traps where that gives up. Not for use while a wgmma is in flight: see finish_products in layer.cuh.
  __device__ void wait(unsigned phase) {
    if (!try_wait(phase)) __trap();
  }
};

// Follows `init`. Other threads may use the barriers after __syncthreads(), and other blocks after sync_cluster().
__device__ inline void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

// A thread calls this after its own stores to shared memory, or TMA and wgmma may not see them.
__device__ inline void publish_stores() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

}  // namespace kernellab
