/* kernellab
op = "conv"
idea = "Split-K in one launch: slices of a block, and blocks of a cluster, share a tile's sum and add up in shared memory."
parent = "split_tree"
include = ["as_pixels.toml", "as_sliced.toml", "sliced/product.toml"]
*/
// An implicit GEMM whose sum is divided twice. The SPLITS blocks of a cluster each take a range of the steps, and
// within a step each of a block's SLICES takes DEPTH terms. So a layer with few outputs still fills the card with
// large register tiles. With one split and one slice it is the usual pipelined GEMM, for large batches.
#include "sliced/gather.cuh"
#include "sliced/partials.cuh"
#include "sliced/totals.cuh"

struct Memory {
  union {
    Stage stages[STAGES];
    Partials partials;
  };
  Totals totals;
};

// A quad's first output in the block's tile. Quads are counted in the order of y, so that a warp writes runs of it.
struct Corner {
  unsigned pixel, channel;

  __device__ explicit Corner(unsigned quad) {
    if (PIXEL_QUADS) pixel = quad % ROW_QUADS * 4, channel = quad / ROW_QUADS;
    else if (Y_PLANE > 1) pixel = quad % ROWS, channel = quad / ROWS * 4;
    else pixel = quad / ROW_QUADS, channel = quad % ROW_QUADS * 4;
  }
};

__global__ void __launch_bounds__(THREADS, RESIDENT) IN_CLUSTERS
product(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ packed,
        const float* __restrict__ bias, const float* __restrict__ residual, int pixels) {
  extern __shared__ Memory shared_memory[];
  Memory& memory = shared_memory[0];
  const Work work;
  const Gather gather(work.first_pixel, pixels);
  const auto fetch = [&](int step, Stage& stage) {
    if (step < work.end_step) copy_weights(stage, packed, work.channel_tile, step), gather.copy_pixels(stage, x, step);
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
    tile.multiply(memory.stages[full]);
    empty = full;
    full = full == STAGES - 1 ? 0 : full + 1;
  }

  __syncthreads();  // the partial sums take the stages' place
  memory.partials.store(tile);
  const auto sum_of = [&](unsigned quad) {
    const Corner corner(quad);
    return PIXEL_QUADS ? memory.partials.total(corner.channel, corner.pixel) : memory.partials.total(corner.pixel, corner.channel);
  };
  const auto place_of = [&](unsigned quad, int v) {
    const Corner corner(quad);
    const unsigned channel = corner.channel + (PIXEL_QUADS ? 0 : v), m = work.first_channel + channel;
    const unsigned pixel = work.first_pixel + corner.pixel + (PIXEL_QUADS ? v : 0);
    return Place{pixel < pixels && (Y_CHANNELS % BLOCK_CHANNELS == 0 || m < Y_CHANNELS), channel,
                 (pixel / Y_PLANE * Y_CHANNELS + m) * Y_PLANE + pixel % Y_PLANE};
  };
  memory.totals.finish<WRITE>(work, sum_of, place_of, y, residual);
}
