// A main loop for long sums and one block on each multiprocessor, where no other block fills a pause. Operands are read
// a term ahead, also across the barrier.
#pragma once
#include "hopper/tma.cuh"
#include "totals.cuh"

// A barrier for the THREADS that multiply, and any LOADERS that only fill stages.
__device__ inline void meet_loaders() { asm volatile("bar.sync 1, %0;" ::"n"(THREADS + LOADERS) : "memory"); }

// Weights by TMA. One thread starts each step's copy and awaits it. The others see it after the
// next barrier.
struct Weights {
  Barrier has_arrived[STAGES];

  __device__ void open() {
    for (Barrier& barrier : has_arrived) barrier.init(1);
    publish_barriers();
  }

  __device__ void start(Stage* stages, int stage, const float* packed, const Work& work, int step) {
    if (step >= work.end_step) return;
    const float* from = packed + (work.channel_tile * STEPS + step) * (STEP_TERMS * BLOCK_CHANNELS);
    has_arrived[stage].arrive_and_expect(sizeof(Stage::weights));
    copy_bytes(stages[stage].weights, from, sizeof(Stage::weights), has_arrived[stage]);
  }

  __device__ void await(int stage, const Work& work, int step) {
    if (step < work.end_step) has_arrived[stage].wait(unsigned(step - work.first_step) / STAGES);
  }
};

// Adds up the block's steps. `between(step, term, empty)` runs between terms, and `before_barrier(step, next)` once
// for each step: `next` is the stage of step + 1, and `empty` that of step + STAGES - 1.
template <class Between, class BeforeBarrier>
__device__ inline void add_steps(ThreadTile& tile, const Stage* stages, const Work& work, Between between,
                                 BeforeBarrier before_barrier) {
  meet_loaders();
  auto operands = tile.read(stages[0], 0);
  int full = 0, empty = STAGES - 1;
#pragma unroll 1
  for (int step = work.first_step; step < work.end_step; ++step) {
    const int next = full == STAGES - 1 ? 0 : full + 1;
#pragma unroll
    for (int term = 0; term < DEPTH - 1; ++term) {
      const auto ahead = tile.read(stages[full], term + 1);
      between(step, term, empty);
      tile.multiply(operands);
      operands = ahead;
    }
    before_barrier(step, next);
    meet_loaders();  // the next step has arrived, and everyone has read all of this one
    const auto last = operands;
    operands = tile.read(stages[next], 0);  // unused after the last step, but cheaper than a branch
    tile.multiply(last);
    empty = full;
    full = next;
  }
}
