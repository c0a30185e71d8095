/* kernellab
op = "conv"
idea = "A producer warp does all the copying, and runs ahead into the next tile while the others store this one."
parent = "wgmma_pipelined"
include = ["as_pixels.toml", "gap.toml", "tensor_layer.toml", "hopper/layer.toml", "hopper/launch.toml", "pixel_maps.toml"]
*/
// Warp specialization. Blocks are persistent, and no barrier stops a whole block: the producer waits only for an empty
// stage, and each consumer only for a full one. Both count their turns at the ring through all their tiles.
#include "dependent_launch.cuh"
#include "hopper/layer.cuh"
#include "hopper/ring.cuh"

__global__ void __launch_bounds__(THREADS, RESIDENT)
product(real* y, const __grid_constant__ TensorMap x, const float* packed, const real* bias, const real* residual,
        int pixels, int tiles) {
  await_previous_kernel(packed, bias, &x);
  const LayerOutput output = {y, bias, residual, pixels};
  auto& ring = Ring<Stage, STAGES>::open(WARPS);
  unsigned turn = 0;

  const auto producer = [&] {
    for (int index = blockIdx.x; index < tiles; index += gridDim.x) {
      const Tile tile(index);
#pragma unroll 4  // or small tiles would wait for this one thread
      for (int step = 0; step < STEPS; ++step, ++turn) {
        auto [stage, full] = ring.wait_until_empty(turn);
        full.arrive_and_expect(stage_bytes(step));
        tile.copy_pixels(stage, x, step, full);
        tile.copy_weights(stage, packed, step, full);
      }
    }
  };
  const auto consumer = [&] {
    const int group = warpgroup();
    for (int index = blockIdx.x; index < tiles; index += gridDim.x) {
      const Tile tile(index);
      Sums sums = tile.start(output);
      int step = 0;
#pragma unroll 1
      for (; step < STEPS; ++step, ++turn) {
        if (!ring.try_wait_until_full(turn)) break;
        start_products(sums, ring.stage(turn), step, group);
        wgmma_wait<1>();  // all but this step's
        if (step > 0) ring.release(turn - 1);
      }
      finish_products(sums, /* timed out: */ step < STEPS);
      ring.release(turn - 1);
      sums.store(output);
    }
  };
  split_roles<WARPS, USE_SETMAXNREG>(producer, consumer);
}
