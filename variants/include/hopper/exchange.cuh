// Split-K within a cluster: its `Splits` blocks have the same tile, and each sums a share of the steps. They then
// exchange their sums through shared memory, so that each adds up and stores a share of the pixels. The order of the
// additions is fixed, and no partial sum goes to global memory.
#pragma once
#include "barrier.cuh"
#include "cluster.cuh"
#include "warp_sums.cuh"

inline namespace kernellab {

// Block j % Splits adds up the fragments of column j.
template <int Splits, int Threads, int Down, int Across>
struct Exchange {
  static constexpr int SHARES = (Across + Splits - 1) / Splits;
  float4 inbox[SHARES][Splits][Down][Threads];
  Barrier has_arrived;

  // Every thread calls this, when it has finished with whatever lay in this memory before.
  __device__ void open() {
    __syncthreads();
    if (threadIdx.x == 0) {
      has_arrived.init(1);
      has_arrived.arrive_and_expect((Across + Splits - 1 - cluster_rank()) / Splits * sizeof(inbox[0]));
      publish_barriers();
    }
    sync_cluster();
  }

  __device__ void send(const WarpSums<Down, Across>& sums) {
#pragma unroll
    for (int j = 0; j < Across; ++j)
#pragma unroll
      for (int i = 0; i < Down; ++i)
        send_to_block(j % Splits, &inbox[j / Splits][cluster_rank()][i][threadIdx.x], &sums.at[i][4 * j], has_arrived);
  }

  // Adds bias and residual too, whose loads overlap the wait for the others' sums.
  template <class Out>
  __device__ void add_and_store(const WarpSums<Down, Across>& sums, const Out& output) {
    WarpSums<Down, 1> totals[SHARES];
#pragma unroll
    for (int share = 0; share < SHARES; ++share) {
      totals[share].first_channel = sums.first_channel;
      totals[share].first_pixel = sums.pixel(2 * (share * Splits + cluster_rank()));
      totals[share].start(output);
    }
    has_arrived.wait(0);
#pragma unroll
    for (int share = 0; share < SHARES; ++share) {
      if (share * Splits + cluster_rank() >= Across) break;
      auto& total = totals[share];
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

}  // namespace kernellab
