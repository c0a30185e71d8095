/* kernellab
op = "conv"
idea = "Split-K for small batches: the blocks of a cluster share one tile's sum, and add up through shared memory."
parent = "wgmma_producer"
include = ["as_pixels.toml", "tensor_layer.toml", "hopper/layer.toml", "pixel_maps.toml"]
when = [
  "2 * SPLITS <= STEPS and BLOCKS <= 1.5 * SMS  # splitting pays for long sums with too few tiles for the card",
  "not DONATES and round_up(BLOCK_PIXELS, 8 * SPLITS) * BLOCK_CHANNELS * 4 < STAGES * STAGE_BYTES",
]

[params]
SPLITS = [4, 2, 8, 3, 6]

[derived]
CLUSTER = "SPLITS"
BLOCKS = "SPLITS * TILES"
*/
// A small batch has too few tiles for the card, and each is a long sum. Here a tile's steps are dealt out to SPLITS
// blocks, whose stages then serve to exchange the partial sums.
#include "hopper/exchange.cuh"
#include "hopper/layer.cuh"

__global__ void __launch_bounds__(THREADS, RESIDENT) __cluster_dims__(SPLITS)
product(real* y, const __grid_constant__ TensorMap x, const float* packed, const real* bias, const real* residual,
        int pixels, int tiles) {
  const LayerOutput output = {y, bias, residual, pixels};
  if (threadIdx.x == 32 * WARPS) prefetch(x);
  auto& ring = Ring<Stage, STAGES>::open(WARPS);
  auto& exchange = reinterpret_cast<Exchange<SPLITS, 32 * WARPS, DOWN, BLOCK_PIXELS / 8>&>(ring.stages);
  const Tile tile = tile_at(blockIdx.x / SPLITS);
  const int first = cluster_rank() * STEPS / SPLITS, last = (cluster_rank() + 1) * STEPS / SPLITS;
  unsigned turn = 0;

  Tile::Sums sums = tile.zeros();
  const auto producer = [&] {
#pragma unroll 1
    for (int step = first; step < last; ++step)
      ring.fill(turn++, Tile::stage_bytes(step), [&](Stage& stage, Barrier& full) {
        copy_pixels(stage, x, tile, step, full);
        copy_weights(stage, packed, tile, step, full);
      });
  };
  const auto consumer = [&] {
    if (cluster_rank() == 0) sums.start(output);
    consume<Tile>(sums, ring, turn, first, last);
  };
  split_roles<WARPS, false>(producer, consumer);

  exchange.open();
  if (threadIdx.x >= 32 * WARPS) return;
  exchange.send(sums);
  exchange.add_and_store(sums, output);
}
