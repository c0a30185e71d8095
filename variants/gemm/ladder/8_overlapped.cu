/* kernellab
op = "gemm"
idea = "For long sums: copies start between the multiply-adds, so that no warp's reads of shared memory wait behind them."
parent = "sliced"
include = ["as_pixels.toml", "as_sliced.toml", "sliced/clusters.toml", "sliced/whole_tiles.toml", "sliced/product.toml"]
when = [
  "ARCH == 90  # only Hopper has clusters and TMA",
  "TERMS >= 256 and PIXELS * Y_CHANNELS <= SMS * 128 * 128  # only a long sum in one wave of blocks repays it",
  "512 <= TILE_PIXELS * TILE_CHANNELS * DEPTH <= 2048 and PARTS < DEPTH",
  "BULK or STEP_TERMS * BLOCK_CHANNELS % (4 * THREADS) == 0",
  "STEPS >= 8 * SPLITS and BLOCKS <= CLUSTER_SMS  # with a shorter sum or more blocks, `sliced` is faster",
]

[params]
BLOCK_PIXELS = [32, 64, 128]
BLOCK_CHANNELS = [128, 64, 32]
TILE_PIXELS = [16, 8]
TILE_CHANNELS = [8]
SPLITS = [1, 2, 4, 8]
DEPTH = [8, 16, 32]
STAGES = [3, 4]
PARTS = [3, 2, 1, 4, 7]  # of a step's copies
BULK = [0, 1]            # weights by TMA, not by the threads

[derived]
LOADERS = "0"
SHARED_BYTES = "4 * (max(STAGES * STAGE_FLOATS, PARTIAL_FLOATS) + INBOX_FLOATS + 4 + BLOCK_CHANNELS) + 32"
*/
// x is transposed on its way into shared memory, 4 bytes at a time. `sliced` starts all those copies after the barrier,
// where they hold up every warp. Here they come in PARTS parts, spread over the step.
#include "dependent_launch.cuh"
#include "sliced/gather.cuh"
#include "sliced/overlapped.cuh"
#include "sliced/outputs.cuh"

struct Memory {
  union {
    Stage stages[STAGES];
    Partials partials;
  };
  Totals totals;
  Weights weights;
};

// The term after which the n-th of `count` copies starts.
__device__ constexpr int term_of(int n, int count) { return n * PARTS / count * (DEPTH - 1) / PARTS; }

__global__ void __launch_bounds__(THREADS, 1) IN_CLUSTERS
product(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ packed,
        const float* __restrict__ bias, const float* __restrict__ residual, int rows) {
  await_previous_kernel(packed, bias);
  extern __shared__ Memory shared_memory[];
  Memory& memory = shared_memory[0];
  const Work work;
  const Gather gather(work.first_pixel, rows);
  const auto leads = [] { return BULK && threadIdx.x < 32 && is_elected(); };
  if (leads()) {
    memory.weights.open();
    for (int ahead = 0; ahead < STAGES - 1; ++ahead) memory.weights.start(memory.stages, ahead, packed, work, work.first_step + ahead);
  }
#pragma unroll
  for (int ahead = 0; ahead < STAGES - 1; ++ahead) {
    if (!BULK) copy_weights(memory.stages[ahead], packed, work.channel_tile, work.first_step + ahead);
    gather.copy_pixels(memory.stages[ahead], x, work.first_step + ahead, [](int) { return true; });
    commit_copies();
  }
  memory.totals.open(work, bias);
  if (leads()) {
    memory.weights.await(0, work, work.first_step);
  }
  wait_for_copies<STAGES - 2>();

  ThreadTile tile;
  const auto between = [&](int step, int term, int empty) {
    const int wanted = min(step + STAGES - 1, work.end_step - 1);  // copying the last step again is cheaper than a branch
    if (!BULK) {
      constexpr int apart = 4 * THREADS, count = STEP_TERMS * BLOCK_CHANNELS / apart;
      const float* from = packed + ((work.channel_tile * STEPS + wanted) * (STEP_TERMS * BLOCK_CHANNELS) + 4 * threadIdx.x);
#pragma unroll
      for (int n = 0; n < count; ++n)
        if (term_of(n, count) == term) copy_async<16>(&memory.stages[empty].weights[0][0] + n * apart + 4 * threadIdx.x, from + n * apart);
    }
    gather.copy_pixels(memory.stages[empty], x, wanted, [&](int n) { return term_of(n, gather.TERMS_EACH * gather.WINDOWS) == term; });
  };
  add_steps(tile, memory.stages, work, between, [&](int step, int next) {
    commit_copies();
    if (leads()) {
      memory.weights.start(memory.stages, (next + STAGES - 2) % STAGES, packed, work, step + STAGES - 1);
      memory.weights.await(next, work, step + 1);
    }
    wait_for_copies<STAGES - 2>();
  });

  wait_for_copies<0>();
  __syncthreads();  // the partial sums take the stages' place
  write_outputs(tile, memory.partials, memory.totals, work, y, residual, rows);
}
