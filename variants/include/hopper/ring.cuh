// A ring of stages between one producer, who fills them by TMA, and the warps that consume them. Each stage has two
// barriers: `full` ends a phase when its bytes have arrived, and `empty` when every warp has finished with them.
// Both sides count their turns from 0. Where a cluster of `Blocks` shares its copies, a stage is empty only when the
// warps of all the blocks have finished with it.
#pragma once
#include "tma.cuh"
#include "wgmma.cuh"

template <class Stage, int Stages, int Blocks = 1>
struct Ring {
  Stage stages[Stages];
  Barrier full[Stages], empty[Stages];

  // Every thread calls this once. The ring takes up the block's dynamic shared memory.
  static __device__ Ring& open(int consumer_warps) {
    extern __shared__ __align__(1024) char shared_memory[];
    Ring& ring = *reinterpret_cast<Ring*>(shared_memory);
    if (threadIdx.x == 0) {
      for (int i = 0; i < Stages; ++i) ring.full[i].init(1), ring.empty[i].init(Blocks * consumer_warps);
      publish_barriers();
    }
    sync_cluster<Blocks>();
    return ring;
  }

  __device__ Stage& stage(unsigned turn) { return stages[turn % Stages]; }

  // For the producer: `copy(stage, barrier)` starts copies of `bytes` in all, once the stage is free.
  template <class Copy>
  __device__ void fill(unsigned turn, int bytes, Copy copy) {
    if (turn >= Stages) empty[turn % Stages].wait(turn / Stages - 1);
    full[turn % Stages].arrive_and_expect(bytes);
    copy(stage(turn), full[turn % Stages]);
  }

  // For whole consumer warps: waits until the stage is full, and says whether that came in time.
  __device__ bool acquire(unsigned turn) { return full[turn % Stages].ends_in_time(turn / Stages); }

  __device__ void release(unsigned turn) {
    const int lane = threadIdx.x % 32;
    if (lane >= Blocks) return;
    if constexpr (Blocks == 1) empty[turn % Stages].arrive();
    else empty[turn % Stages].arrive_in_block(lane);
  }
};

// Adds the steps from `first` up to `last` to the sums. One step's products run while the next one's are started.
template <class Tile, class AnyRing>
__device__ inline void consume(typename Tile::Sums& sums, AnyRing& ring, unsigned& turn, int first, int last) {
  const int group = warpgroup();
  pin_registers(sums.at);
  int step = first;
#pragma unroll 1
  for (; step < last && ring.acquire(turn); ++step, ++turn) {
    Tile::multiply(sums, ring.stage(turn), step, group);
    wait_for_products<1>();
    if (step > first) ring.release(turn - 1);
  }
  Tile::finish(sums, step < last);
  ring.release(turn - 1);
}

// The first `Warps` of the block run `consumer`, and one thread behind them runs `producer`. Registers are shared out
// equally, which leaves two warpgroups too few for large tiles. Then the producer has a whole warpgroup, and donates.
template <int Warps, bool Donates, class Producer, class Consumer>
__device__ inline void split_roles(Producer producer, Consumer consumer) {
  if (warpgroup() == Warps / 4) {
    if constexpr (Donates) shrink_registers<40>();
    if ((!Donates || threadIdx.x / 32 == Warps) && is_elected()) producer();
    __syncwarp();
  } else {
    if constexpr (Donates) grow_registers<232>();
    consumer();
  }
}
