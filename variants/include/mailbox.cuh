// The blocks of a cluster run side by side and can write to each other's shared memory. In each round,
// every block sends COUNT vectors to every block, and then waits for those sent to it.
#pragma once
#include "hopper/cluster.cuh"

inline namespace kernellab {

// The block's dynamic shared memory. A kernel in a cluster keeps all its shared data here.
template <class Memory>
__device__ inline Memory& block_memory() {
  extern __shared__ float4 dynamic_shared[];
  return *reinterpret_cast<Memory*>(dynamic_shared);
}

// A block can be a round ahead of another but never two, so two buffers are enough.
template <int BLOCKS, int COUNT>
struct Mailbox {
  float4 buffers[2][BLOCKS][COUNT];
  Barrier arrived[2];

  // For all threads of the cluster, before the first round.
  __device__ void open() {
    if (threadIdx.x < 2) {
      arrived[threadIdx.x].init(1);
      publish_barriers();
    }
    cluster_barrier();
  }

  __device__ void send(int round, int to_block, int slot, float4 value) {
    const float four[] = {value.x, value.y, value.z, value.w};
    send_to_block(to_block, &buffers[round & 1][blockIdx.x][slot], four, arrived[round & 1]);
  }

  // For all threads of the block. Returns the vectors as [from block][slot].
  __device__ const float4* receive(int round) {
    if (threadIdx.x == 0) arrived[round & 1].arrive_and_expect(BLOCKS * COUNT * sizeof(float4));
    arrived[round & 1].wait(round >> 1);
    return buffers[round & 1][0];
  }
};

}  // namespace kernellab
