/* kernellab
op = "conv"
idea = "Split-K for small batches: the blocks of a cluster share one tile's sum, and add up through shared memory."
parent = "wgmma_producer"
include = ["as_pixels.toml", "gap.toml", "tensor_layer.toml", "hopper/layer.toml", "hopper/launch.toml", "pixel_maps.toml"]
when = [
  "2 * SPLITS <= STEPS and BLOCKS <= 1.5 * SMS  # splitting pays for long sums with too few tiles for the card",
  "not USE_SETMAXNREG and round_up(BLOCK_PIXELS, 8 * SPLITS) * BLOCK_CHANNELS * 4 < STAGES * STAGE_BYTES",
]

[params]
SPLITS = [4, 2, 8, 3, 6]

[derived]
CLUSTER = "SPLITS"
BLOCKS = "SPLITS * TILES"
*/
// A small batch has too few tiles for the card, and each is a long sum. Here a tile's steps are dealt out to SPLITS
// blocks, whose stages then serve to exchange the partial sums.
#include "dependent_launch.cuh"
#include "hopper/exchange.cuh"
#include "hopper/layer.cuh"
#include "hopper/ring.cuh"

__global__ void __launch_bounds__(THREADS, RESIDENT) __cluster_dims__(SPLITS)
product(real* y, const __grid_constant__ TensorMap x, const float* packed, const real* bias, const real* residual,
        int pixels, int tiles) {
  await_previous_kernel(packed, bias, &x);
  const LayerOutput output = {y, bias, residual, pixels};
  auto& ring = Ring<Stage, STAGES>::open(WARPS);
  unsigned turn = 0;

  const Tile tile(blockIdx.x / SPLITS);
  const int first = cluster_rank() * STEPS / SPLITS, last = (cluster_rank() + 1) * STEPS / SPLITS;
  Sums sums = tile.zeros();

  const auto producer = [&] {
#pragma unroll 4  // or small tiles would wait for this one thread
    for (int step = first; step < last; ++step, ++turn) {
      auto [stage, full] = ring.wait_until_empty(turn);
      full.arrive_and_expect(stage_bytes(step));
      tile.copy_pixels(stage, x, step, full);
      tile.copy_weights(stage, packed, step, full);
    }
  };
  const auto consumer = [&] {
    const int group = warpgroup();
    pin_registers(sums.at);
    int step = first;
#pragma unroll 1
    for (; step < last; ++step, ++turn) {
      if (!ring.try_wait_until_full(turn)) break;
      start_products(sums, ring.stage(turn), step, group);
      wgmma_wait<1>();  // all but this step's
      if (step > first) ring.release(turn - 1);
    }
    finish_products(sums, /* timed out: */ step < last);
  };
  split_roles<WARPS, false>(producer, consumer);

  auto& exchange = reinterpret_cast<Exchange<SPLITS, 32 * WARPS, DOWN, BLOCK_PIXELS / 8>&>(ring.stages);
  exchange.open();
  if (threadIdx.x >= 32 * WARPS) return;  // the producer has no sums
  exchange.send(sums);
  exchange.add_and_store(sums, output);
}
