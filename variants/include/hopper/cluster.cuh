// The blocks of a cluster run at the same time, and can reach each other's shared memory.
#pragma once
#include "barrier.cuh"

inline namespace kernellab {

// This block's number within its cluster.
__device__ inline int cluster_rank() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// The two halves of the cluster's barrier. A relaxed arrival publishes no ordinary stores.
__device__ inline void cluster_arrive() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }
__device__ inline void cluster_arrive_relaxed() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
__device__ inline void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// Waits for all threads of the cluster, and publishes their stores.
__device__ inline void cluster_barrier() {
  cluster_arrive();
  cluster_wait();
}

// Waits for all threads of the cluster. Between blocks it publishes new barriers, but no ordinary stores,
// which would take a costly fence.
__device__ inline void sync_cluster() {
  __syncthreads();
  cluster_arrive_relaxed();
  cluster_wait();
}

// Where block `rank` has what this block has at `local`.
__device__ inline unsigned address_in_block(const void* local, int rank) {
  unsigned address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(local)), "r"(rank));
  return address;
}

// Stores 16 bytes in block `rank`, whose barrier counts them.
__device__ inline void send_to_block(int rank, float4* place, const float* four, Barrier& barrier) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];"
               ::"r"(address_in_block(place, rank)), "r"(address_in_block(&barrier, rank)), "f"(four[0]), "f"(four[1]),
               "f"(four[2]), "f"(four[3]) : "memory");
}

}  // namespace kernellab
