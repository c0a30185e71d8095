/* kernellab
op = "conv"
idea = "A producer warp does all the copying, and runs ahead into the next tile while the others store this one."
parent = "wgmma"
include = ["as_pixels.toml", "tensor_layer.toml", "hopper/layer.toml", "pixel_maps.toml"]
*/
// Warp specialization. Blocks are persistent, and no barrier stops a whole block: the producer waits only for an empty
// stage, and each consumer only for a full one.
#include "hopper/layer.cuh"
#include "hopper/ring.cuh"

__global__ void __launch_bounds__(THREADS, RESIDENT)
product(real* y, const __grid_constant__ TensorMap x, const float* packed, const real* bias, const real* residual,
        int pixels, int tiles) {
  const LayerOutput output = {y, bias, residual, pixels};
  if (threadIdx.x == 32 * WARPS) prefetch(x);
  auto& ring = Ring<Stage, STAGES>::open(WARPS);
  unsigned turn = 0;

  const auto producer = [&] {
    for (int index = blockIdx.x; index < tiles; index += gridDim.x) {
      const Tile tile = tile_at(index);
#pragma unroll 1
      for (int step = 0; step < STEPS; ++step)
        ring.fill(turn++, Tile::stage_bytes(step), [&](Stage& stage, Barrier& full) {
          copy_pixels(stage, x, tile, step, full);
          copy_weights(stage, packed, tile, step, full);
        });
    }
  };
  const auto consumer = [&] {
    for (int index = blockIdx.x; index < tiles; index += gridDim.x) {
      Tile::Sums sums = tile_at(index).zeros();
      sums.start(output);
      consume<Tile>(sums, ring, turn, 0, STEPS);
      sums.store(output);
    }
  };
  split_roles<WARPS, DONATES>(producer, consumer);
}
