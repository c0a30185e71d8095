/* kernellab
op = "conv"
idea = "Split-K in one launch: slices of a block, and blocks of a cluster, share a tile's sum and add up in shared memory."
parent = "implicit"
include = ["as_pixels.toml", "as_sliced.toml", "sliced/clusters.toml", "sliced/whole_tiles.toml", "sliced/product.toml"]
when = ["UNROLL == 16 or DEPTH >= 16"]

[params]
UNROLL = [16, 8]
*/
// An implicit GEMM whose sum is divided twice. The SPLITS blocks of a cluster each take a range of the steps, and
// within a step each of a block's SLICES takes DEPTH terms. So a layer with few outputs still fills the card with
// large register tiles. With one split and one slice it is the usual pipelined GEMM, for large batches.
#include "dependent_launch.cuh"
#include "sliced/gather.cuh"
#include "sliced/outputs.cuh"

struct Memory {
  union {
    Stage stages[STAGES];
    Partials partials;
  };
  Totals totals;
};

__global__ void __launch_bounds__(THREADS, RESIDENT) IN_CLUSTERS
product(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ packed,
        const float* __restrict__ bias, const float* __restrict__ residual, int pixels) {
  await_previous_kernel(packed, bias);
  extern __shared__ Memory shared_memory[];
  Memory& memory = shared_memory[0];
  const Work work;
  const Gather gather(work.first_pixel, pixels);
  const auto fetch = [&](int step, Stage& stage) {
    if (step < work.end_step) {
      copy_weights(stage, packed, work.channel_tile, step);
      gather.copy_pixels(stage, x, step, [](int) { return true; });
    }
    commit_copies();
  };
#pragma unroll
  for (int ahead = 0; ahead < STAGES - 1; ++ahead) fetch(work.first_step + ahead, memory.stages[ahead]);
  memory.totals.open(work, bias);

  ThreadTile tile;
  int full = 0, empty = STAGES - 1;
#pragma unroll 1
  for (int step = work.first_step; step < work.end_step; ++step) {
    wait_for_copies<STAGES - 2>();
    __syncthreads();  // this step has arrived, and everyone has finished the last one
    fetch(step + STAGES - 1, memory.stages[empty]);
    tile.multiply<UNROLL>(memory.stages[full]);
    empty = full;
    full = full == STAGES - 1 ? 0 : full + 1;
  }

  __syncthreads();  // the partial sums take the stages' place
  write_outputs(tile, memory.partials, memory.totals, work, y, residual, pixels);
}
