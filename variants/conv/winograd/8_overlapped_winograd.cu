/* kernellab
op = "conv"
idea = "For one wave of blocks: warps of their own load and transform the pixels, while the others only multiply."
parent = "sliced_winograd"
algorithm = "fast"
saving = "K * K * H_OUT * W_OUT / (SLICES * TILES_DOWN * TILES_ACROSS)"
include = ["sliced/clusters.toml", "sliced_points.toml"]
when = [
  "ARCH == 90  # only Hopper has TMA",
  "K == 3  # larger transforms take the loaders longer than the others take to multiply",
  "PIXELS * M <= SMS * 32 * 32  # with more, `sliced_winograd` is faster",
  "BLOCKS <= CLUSTER_SMS  # with more blocks than run at once, `sliced_winograd` is faster",
  "THREADS in [128, 256] and LOADERS * 2 >= BLOCK_PIXELS * DEPTH >= LOADERS",
  "round_up(PIXELS, USED_PIXELS) <= max(1.35 * PIXELS, round_up(PIXELS, 16))",
  "BLOCKS >= 0.7 * SMS or SPLITS >= min(8, STEPS // 2)  # it would leave multiprocessors idle",
]

[params]
BLOCK_PIXELS = [32, 16]
BLOCK_CHANNELS = [32, 16, 48, 64]
TILE_CHANNELS = [8, 12]
DEPTH = [16, 8]
STAGES = [2, 3, 4]
TILE = [2]
LOADERS = [256, 128]  # threads
IDLE_PIXELS = [1, 0]  # of a thread's tile: with 7 in place of 8, 49 tiles are padded to 56 and not to 64
IDLE_CHANNELS = [1, 0]

[derived]
FIRST_LOADER = "THREADS"
SHARED_BYTES = "4 * (max(STAGES * STAGE_FLOATS, PARTIAL_FLOATS) + INBOX_FLOATS + 4 + BLOCK_CHANNELS) + 32"

[[launch]]
kernel = "conv"
args = ["y", "x", "packed", "bias", "residual", "PIXELS"]
block = ["THREADS + LOADERS"]
grid = ["BLOCKS"]
shared = "SHARED_BYTES"
*/
// In `sliced_winograd` nothing multiplies while a block transforms, unless another block shares its multiprocessor.
// Here the loaders prepare the next step meanwhile, and the first of them also asks for the weights.
#include "dependent_launch.cuh"
#include "sliced/overlapped.cuh"
#include "sliced_points.cuh"

struct Memory {
  union {
    Stage stages[STAGES];
    Partials partials;
  };
  Totals totals;
  Weights weights;
};

// The loaders meet each barrier of add_steps with the next step in place.
__device__ inline void fill_stages(Memory& memory, const Work& work, const float* x, const float* packed, int tiles) {
  const bool leads = threadIdx.x == THREADS;
  Inputs inputs = {Corner(min(work.first_pixel + min(tile_at(threadIdx.x % BLOCK_PIXELS), USED_PIXELS - 1), tiles - 1))};
  inputs.load(x, work.first_step);
#pragma unroll 1
  for (int step = work.first_step, stage = 0, empty = STAGES - 1; step < work.end_step; ++step) {
    inputs.store_transformed(memory.stages[stage]);
    if (step + 1 < work.end_step) inputs.load(x, step + 1);
    if (leads && step > work.first_step) memory.weights.await(stage, work, step);
    __syncwarp();
    meet_loaders();
    if (leads) memory.weights.start(memory.stages, empty, packed, work, step + STAGES - 1);
    empty = stage;
    stage = stage == STAGES - 1 ? 0 : stage + 1;
  }
  __syncwarp();
  meet_loaders();
}

__global__ void __launch_bounds__(THREADS + LOADERS, 1) IN_CLUSTERS
conv(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ packed,
     const float* __restrict__ bias, const float* __restrict__ residual, int tiles) {
  await_previous_kernel(packed, bias);
  extern __shared__ Memory shared_memory[];
  Memory& memory = shared_memory[0];
  const Work work;
  if (threadIdx.x >= THREADS) return fill_stages(memory, work, x, packed, tiles);

  if (threadIdx.x == 0) {
    memory.weights.open();
    for (int ahead = 0; ahead < STAGES - 1; ++ahead) memory.weights.start(memory.stages, ahead, packed, work, work.first_step + ahead);
  }
  memory.totals.open(work, bias);
  commit_copies();
  if (threadIdx.x == 0) memory.weights.await(0, work, work.first_step);
  __syncwarp();

  ThreadTile tile;
  add_steps(tile, memory.stages, work, [](int, int, int) {}, [](int, int) {});
  __syncthreads();  // the partial sums take the stages' place
  write_outputs(tile, memory.partials, memory.totals, work, y, residual, tiles);
}
