// The blocks of a cluster run at the same time, and can reach each other's shared memory.
#pragma once
#include "shared_address.cuh"

// This block's number within its cluster.
__device__ inline int cluster_rank() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// __syncthreads() for a cluster of `Blocks`.
template <int Blocks>
__device__ inline void sync_cluster() {
  if constexpr (Blocks == 1) __syncthreads();
  else asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Where block `rank` has what this block has at `local`.
__device__ inline unsigned address_in_block(const void* local, int rank) {
  unsigned address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(local)), "r"(rank));
  return address;
}

__device__ inline void store_in_block(float4* local, int rank, const float* four) {
  asm volatile("st.shared::cluster.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(address_in_block(local, rank)),
               "f"(four[0]), "f"(four[1]), "f"(four[2]), "f"(four[3]) : "memory");
}
