/* kernellab
op = "conv"
idea = "Two blocks share their weights: each reads half from L2, and TMA delivers it to both."
parent = "wgmma_producer"
include = ["as_pixels.toml", "tensor_layer.toml", "hopper/layer.toml", "pixel_maps.toml"]

[derived]
SHARING = "2"
*/
// Large tiles ask L2 for bytes about as fast as it can send them. The blocks of a cluster have the same channels of
// neighbouring pixels, so they need the same weights at the same time.
#include "hopper/layer.cuh"
#include "hopper/ring.cuh"

__global__ void __launch_bounds__(THREADS, RESIDENT) __cluster_dims__(SHARING)
product(real* y, const __grid_constant__ TensorMap x, const float* packed, const real* bias, const real* residual,
        int pixels, int tiles) {
  const LayerOutput output = {y, bias, residual, pixels};
  if (threadIdx.x == 32 * WARPS) prefetch(x);
  auto& ring = Ring<Stage, STAGES, SHARING>::open(WARPS);
  unsigned turn = 0;

  const auto producer = [&] {
    for (int index = blockIdx.x / SHARING; index < tiles; index += gridDim.x / SHARING) {
      const Tile tile = tile_at(index, cluster_rank());
#pragma unroll 1
      for (int step = 0; step < STEPS; ++step)
        ring.fill(turn++, Tile::stage_bytes(step), [&](Stage& stage, Barrier& full) {
          copy_pixels(stage, x, tile, step, full);
          const int share = Tile::weight_bytes(step) / SHARING, first = cluster_rank() * share;
          multicast_bytes<SHARING>(&stage.weights[0][0][0] + first, tile.weights(packed, step) + first, share, full);
        });
    }
  };
  const auto consumer = [&] {
    for (int index = blockIdx.x / SHARING; index < tiles; index += gridDim.x / SHARING) {
      Tile::Sums sums = tile_at(index, cluster_rank()).zeros();
      sums.start(output);
      consume<Tile>(sums, ring, turn, 0, STEPS);
      sums.store(output);
    }
  };
  split_roles<WARPS, DONATES>(producer, consumer);
  sync_cluster<SHARING>();  // a block must stay while the other may still signal its barriers
}
