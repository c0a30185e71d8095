/* kernellab
op = "conv"
idea = "Winograd in one launch: a slice of the block for each point, and a cluster that splits the channels."
parent = "sliced"
algorithm = "fast"
saving = "K * K * H_OUT * W_OUT / (SLICES * TILES_DOWN * TILES_ACROSS)"
include = ["sliced/clusters.toml", "sliced/whole_tiles.toml", "sliced_points.toml"]
when = [
  "128 <= THREADS <= 512 and BLOCK_PIXELS * DEPTH <= 2 * THREADS and THREADS % BLOCK_PIXELS == 0",
  "not CLUSTER_SMS < BLOCKS <= SMS  # a few clusters would run after the others",
  "ARCH != 90 or BLOCKS >= 0.7 * SMS or CLUSTER_SMS < BLOCKS // SPLITS * (SPLITS + 1) <= SMS or SPLITS >= min(8, STEPS // 2)  # it would leave multiprocessors idle",
  "round_up(PIXELS, BLOCK_PIXELS) <= max(1.35 * PIXELS, round_up(PIXELS, 16))",
]

[params]
PREFETCH = [3, 0]  # steps ahead

[derived]
FIRST_LOADER = "0"
LOADERS = "THREADS"

[[launch]]
kernel = "conv"
args = ["y", "x", "packed", "bias", "residual", "PIXELS"]
block = ["THREADS"]
grid = ["BLOCKS"]
shared = "SHARED_BYTES"
*/
// The pipeline of `sliced`. Before each step, all threads transform its pixels and start to load those of the next.
#include "dependent_launch.cuh"
#include "sliced_points.cuh"

// One step is too short for a load from DRAM. So the pixels that no earlier tile has are asked into L2 sooner.
__device__ inline void prefetch(const Inputs& inputs, const float* x, int step) {
#pragma unroll
  for (int n = 0; n < inputs.COUNT; ++n) {
    const int c = step * DEPTH + inputs.channel(n);
#pragma unroll
    for (int r = 0; r < TILE; ++r)
      if (const int i = min(inputs.corner.top + r, H - 1), j = min(inputs.corner.left, W - 1); inputs.has(n) && c < C)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(x + (((inputs.corner.image * C + c) * H + i) * W + j)));
  }
}

struct Memory {
  union {
    Stage stages[STAGES];
    Partials partials;
  };
  Totals totals;
};

__global__ void __launch_bounds__(THREADS, RESIDENT) IN_CLUSTERS
conv(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ packed,
     const float* __restrict__ bias, const float* __restrict__ residual, int tiles) {
  await_previous_kernel(packed, bias);
  extern __shared__ Memory shared_memory[];
  Memory& memory = shared_memory[0];
  const Work work;
  Inputs inputs = {Corner(min(work.first_pixel + int(threadIdx.x % BLOCK_PIXELS), tiles - 1))};
  const auto fetch_weights = [&](int step, Stage& stage) {
    if (step < work.end_step) copy_weights(stage, packed, work.channel_tile, step);
    commit_copies();
  };
  fetch_weights(work.first_step, memory.stages[0]);
  inputs.load(x, work.first_step);
#pragma unroll
  for (int ahead = 1; ahead < STAGES - 1; ++ahead) fetch_weights(work.first_step + ahead, memory.stages[ahead]);
#pragma unroll
  for (int ahead = 1; ahead < PREFETCH; ++ahead) prefetch(inputs, x, work.first_step + ahead);
  memory.totals.open(work, bias);

  ThreadTile tile;
  int full = 0, empty = STAGES - 1;
#pragma unroll 1
  for (int step = work.first_step; step < work.end_step; ++step) {
    inputs.store_transformed(memory.stages[full]);
    if (step + 1 < work.end_step) inputs.load(x, step + 1);
    if (PREFETCH) prefetch(inputs, x, step + PREFETCH);
    wait_for_copies<STAGES - 2>();
    __syncthreads();  // this step is whole, and everyone has finished the last one
    fetch_weights(step + STAGES - 1, memory.stages[empty]);
    tile.multiply<DEPTH>(memory.stages[full]);
    empty = full;
    full = full == STAGES - 1 ? 0 : full + 1;
  }

  __syncthreads();  // the partial sums take the stages' place
  write_outputs(tile, memory.partials, memory.totals, work, y, residual, tiles);
}
