// The blocks of a cluster run at the same time, and can reach each other's shared memory.
#pragma once
#include "shared_address.cuh"

// This block's number within its cluster.
__device__ inline int cluster_rank() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// Waits for all threads of the cluster. Between blocks it publishes new barriers, but no ordinary stores,
// which would take a costly fence.
__device__ inline void sync_cluster() {
  __syncthreads();
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// Where block `rank` has what this block has at `local`.
__device__ inline unsigned address_in_block(const void* local, int rank) {
  unsigned address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(local)), "r"(rank));
  return address;
}
