/* kernellab
op = "conv"
idea = "Hopper's instructions: TMA copies whole tiles, and wgmma multiplies them straight from shared memory."
parent = "ldmatrix"
include = ["as_pixels.toml", "tensor_layer.toml", "hopper/layer.toml", "pixel_maps.toml"]

[derived]
BLOCKS = "TILES"
DONATES = "0"
THREADS = "32 * WARPS"
*/
// Implicit GEMM with a block for each tile. No thread works out an address or loads an operand: thread 0 asks TMA for
// each step, STAGES - 1 steps ahead, and a barrier for each stage says when the bytes have arrived.
#include "hopper/layer.cuh"

__global__ void __launch_bounds__(THREADS, RESIDENT)
product(real* y, const __grid_constant__ TensorMap x, const float* packed, const real* bias, const real* residual,
        int pixels, int tiles) {
  const LayerOutput output = {y, bias, residual, pixels};
  extern __shared__ Stage stages[];
  Barrier* full = reinterpret_cast<Barrier*>(stages + STAGES);
  if (threadIdx.x == 0) {
    for (int i = 0; i < STAGES; ++i) full[i].init(1);
    publish_barriers();
  }
  __syncthreads();

  const Tile tile = tile_at(blockIdx.x);
  const auto fetch = [&](int step) {
    if (threadIdx.x > 0 || step >= STEPS) return;
    Barrier& barrier = full[step % STAGES];
    barrier.arrive_and_expect(Tile::stage_bytes(step));
    copy_pixels(stages[step % STAGES], x, tile, step, barrier);
    copy_weights(stages[step % STAGES], packed, tile, step, barrier);
  };
  for (int step = 0; step < STAGES - 1; ++step) fetch(step);

  Tile::Sums sums = tile.zeros();
  sums.start(output);
  const int group = warpgroup();
  pin_registers(sums.at);
  int step = 0;
#pragma unroll 1
  for (; step < STEPS && full[step % STAGES].ends_in_time(step / STAGES); ++step) {
    Tile::multiply(sums, stages[step % STAGES], step, group);
    wait_for_products<1>();
    __syncthreads();  // everyone has finished the step before this one, so its stage is free
    fetch(step + STAGES - 1);
  }
  Tile::finish(sums, step < STEPS);
  sums.store(output);
}
