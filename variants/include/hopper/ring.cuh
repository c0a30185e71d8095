// A ring of stages between one producer, who fills them by TMA, and the warps that consume them. Each stage has two
// barriers: `full` ends a phase when its bytes have arrived, and `empty` when every warp has finished with them.
// Both sides count their turns from 0.
#pragma once
#include "tma.cuh"
#include "wgmma.cuh"

inline namespace kernellab {

template <class Stage, int Stages>
struct Ring {
  Stage stages[Stages];
  Barrier full[Stages], empty[Stages];

  // Every thread calls this once. The ring takes up the block's dynamic shared memory.
  static __device__ Ring& open(int consumer_warps) {
    extern __shared__ __align__(1024) char shared_memory[];
    Ring& ring = *reinterpret_cast<Ring*>(shared_memory);
    if (threadIdx.x == 0) {
      for (int i = 0; i < Stages; ++i) ring.full[i].init(1), ring.empty[i].init(consumer_warps);
      publish_barriers();
    }
    __syncthreads();
    return ring;
  }

  __device__ Stage& stage(unsigned turn) { return stages[turn % Stages]; }

  struct Slot {
    Stage& stage;
    Barrier& full;
  };

  // For the producer. In the first round every stage is empty.
  __device__ Slot wait_until_empty(unsigned turn) {
    if (turn >= Stages) empty[turn % Stages].wait(turn / Stages - 1);
    return {stage(turn), full[turn % Stages]};
  }

  // For whole consumer warps. False if the stage has not filled within a second.
  __device__ bool try_wait_until_full(unsigned turn) { return full[turn % Stages].try_wait(turn / Stages); }

  __device__ void release(unsigned turn) {
    if (threadIdx.x % 32 == 0) empty[turn % Stages].arrive();
  }
};

// The first `Warps` of the block run `consumer`, and one thread behind them runs `producer`. Registers are shared out
// equally, which leaves two warpgroups too few for large tiles. Then the producer has a whole warpgroup, and donates.
template <int Warps, bool UseSetmaxnreg, class Producer, class Consumer>
__device__ inline void split_roles(Producer producer, Consumer consumer) {
  if (warpgroup() == Warps / 4) {
    if constexpr (UseSetmaxnreg) shrink_registers<40>();
    if ((!UseSetmaxnreg || threadIdx.x / 32 == Warps) && is_elected()) producer();
    __syncwarp();
  } else {
    if constexpr (UseSetmaxnreg) grow_registers<232>();
    consumer();
  }
}

}  // namespace kernellab
