// The blocks of a cluster run side by side and can write to each other's shared memory. In each round,
// every block sends COUNT vectors to every block, and then waits for those sent to it.
#pragma once

inline namespace kernellab {

// The block's dynamic shared memory. A kernel in a cluster keeps all its shared data here.
template <class Memory>
__device__ inline Memory& block_memory() {
  extern __shared__ float4 dynamic_shared[];
  return *reinterpret_cast<Memory*>(dynamic_shared);
}

__device__ inline void cluster_barrier() {
  asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
}

// A block can be a round ahead of another but never two, so two buffers are enough.
template <int BLOCKS, int COUNT>
struct Mailbox {
  float4 buffers[2][BLOCKS][COUNT];
  unsigned long long arrived[2];

  // For all threads of the cluster, before the first round.
  __device__ void open() {
    if (threadIdx.x < 2)
      asm volatile("mbarrier.init.shared.b64 [%0], 1;\nfence.mbarrier_init.release.cluster;"
                   ::"r"(address(&arrived[threadIdx.x])) : "memory");
    cluster_barrier();
  }

  __device__ void send(int round, int to_block, int slot, float4 value) {
    asm volatile("{ .reg .u32 buffer, arrived;\n"
                 "mapa.shared::cluster.u32 buffer, %0, %2;\n"
                 "mapa.shared::cluster.u32 arrived, %1, %2;\n"
                 "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32"
                 " [buffer], {%3, %4, %5, %6}, [arrived]; }"
                 ::"r"(address(&buffers[round & 1][blockIdx.x][slot])), "r"(address(&arrived[round & 1])), "r"(to_block),
                 "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w) : "memory");
  }

  // For all threads of the block. Returns the vectors as [from block][slot].
  __device__ const float4* receive(int round) {
    const unsigned counter = address(&arrived[round & 1]);
    if (threadIdx.x == 0)
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                   ::"r"(counter), "n"(BLOCKS * COUNT * 16) : "memory");
    for (const long long start = clock64(); !has_arrived(counter, round / 2 & 1);)
      if (clock64() - start > 1LL << 32) __trap();  // some block did not send: fail, and do not hang the card
    return buffers[round & 1][0];
  }

  __device__ static bool has_arrived(unsigned counter, int parity) {
    unsigned done;
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(counter), "r"(parity) : "memory");
    return done;
  }

  __device__ static unsigned address(const void* shared) { return __cvta_generic_to_shared(shared); }
};

}  // namespace kernellab
