/* kernellab
op = "conv"
idea = "Several stages, so that TMA copies the next steps while the tensor cores multiply this one."
parent = "wgmma"
include = ["as_pixels.toml", "gap.toml", "tensor_layer.toml", "hopper/layer.toml", "hopper/launch.toml", "pixel_maps.toml"]

[derived]
PERSISTS = "0"
PRODUCERS = "0"
*/
// The stages are used in turn, and thread 0 keeps STAGES - 1 steps ahead. The tensor cores never run out of work
// either: a step's products are started before those of the step before it have ended.
#include "dependent_launch.cuh"
#include "hopper/layer.cuh"

__global__ void __launch_bounds__(THREADS, RESIDENT)
product(real* y, const __grid_constant__ TensorMap x, const float* packed, const real* bias, const real* residual,
        int pixels, int tiles) {
  await_previous_kernel(packed, bias, &x);
  const LayerOutput output = {y, bias, residual, pixels};
  extern __shared__ Stage stages[];
  Barrier* barriers = reinterpret_cast<Barrier*>(stages + STAGES);
  if (threadIdx.x == 0) {
    for (int i = 0; i < STAGES; ++i) barriers[i].init(1);
    publish_barriers();
  }
  __syncthreads();

  const Tile tile(blockIdx.x);
  const auto fetch = [&](int step) {
    if (threadIdx.x > 0 || step >= STEPS) return;
    Stage& stage = stages[step % STAGES];
    Barrier& full = barriers[step % STAGES];
    full.arrive_and_expect(stage_bytes(step));
    tile.copy_pixels(stage, x, step, full);
    tile.copy_weights(stage, packed, step, full);
  };
  for (int step = 0; step < STAGES - 1; ++step) fetch(step);

  Sums sums = tile.start(output);
  const int group = warpgroup();
  int step = 0;
#pragma unroll 1
  for (; step < STEPS; ++step) {
    if (!barriers[step % STAGES].try_wait(step / STAGES)) break;
    start_products(sums, stages[step % STAGES], step, group);
    wgmma_wait<1>();  // all but this step's
    __syncthreads();         // every warpgroup has finished with the stage before this one
    fetch(step + STAGES - 1);
  }
  finish_products(sums, /* timed out: */ step < STEPS);
  sums.store(output);
}
