// Split-K within a cluster: its `Splits` blocks have the same tile, and each sums a share of the steps. They then
// exchange their sums through shared memory, so that each adds up and stores a share of the pixels. The order of the
// additions is fixed, and no partial sum goes to global memory.
#pragma once
#include "ring.cuh"
#include "warp_sums.cuh"

// Block j % Splits adds up the fragments of column j. `inbox` is shared memory that no block of the cluster still uses.
template <int Splits, int Threads, int Down, int Across>
struct Exchange {
  float4 inbox[(Across + Splits - 1) / Splits][Splits][Down][Threads];

  __device__ void send(const WarpSums<Down, Across>& sums) {
#pragma unroll
    for (int j = 0; j < Across; ++j)
#pragma unroll
      for (int i = 0; i < Down; ++i)
        store_in_block(&inbox[j / Splits][cluster_rank()][i][threadIdx.x], j % Splits, &sums.at[i][4 * j]);
  }

  template <class Out>
  __device__ void add_and_store(const WarpSums<Down, Across>& sums, const Out& output) {
#pragma unroll
    for (int share = 0; share * Splits < Across; ++share) {
      const int j = share * Splits + cluster_rank();
      if (j >= Across) break;
      WarpSums<Down, 1> total(0, 0);
      total.first_channel = sums.first_channel, total.first_pixel = sums.pixel(2 * j);
#pragma unroll
      for (int sender = 0; sender < Splits; ++sender)
#pragma unroll
        for (int i = 0; i < Down; ++i) {
          const float4 part = inbox[share][sender][i][threadIdx.x];
          total.at[i][0] += part.x, total.at[i][1] += part.y, total.at[i][2] += part.z, total.at[i][3] += part.w;
        }
      total.store(output);
    }
  }
};
