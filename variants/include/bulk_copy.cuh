// A bulk copy by Hopper's TMA: one instruction moves a contiguous range while the block computes.
#pragma once

inline namespace kernellab {

// It lives in shared memory. One thread starts it and waits for it; the others see the data after a barrier.
struct BulkCopy {
  unsigned long long state;

  // Both addresses, and the size, must be multiples of 16.
  __device__ void start(void* to_shared, const void* from_global, int bytes) {
    const unsigned barrier = __cvta_generic_to_shared(&state), to = __cvta_generic_to_shared(to_shared);
    asm volatile("mbarrier.init.shared.b64 [%0], 1;\n"
                 "fence.proxy.async.shared::cta;\n"
                 "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %3;\n"
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], %3, [%0];"
                 ::"r"(barrier), "r"(to), "l"(from_global), "r"(bytes) : "memory");
  }

  __device__ void wait() {
    const unsigned barrier = __cvta_generic_to_shared(&state);
    unsigned done = 0;
    while (!done)
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                   : "=r"(done) : "r"(barrier) : "memory");
  }
};

}  // namespace kernellab
