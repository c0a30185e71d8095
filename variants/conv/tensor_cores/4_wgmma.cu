/* kernellab
op = "conv"
idea = "Hopper's instructions: TMA copies whole tiles, and wgmma multiplies them straight from shared memory."
parent = "ldmatrix"
include = ["as_pixels.toml", "gap.toml", "tensor_layer.toml", "hopper/layer.toml", "hopper/launch.toml", "pixel_maps.toml"]

[derived]
STAGES = "1"
PERSISTS = "0"
PRODUCERS = "0"
*/
// Implicit GEMM, with a block for each tile of output channels by pixels. A step of the sum is one tap of the filter,
// for up to 128 bytes of input channels. No thread works out an operand's address, and none loads one.
#include "dependent_launch.cuh"
#include "hopper/layer.cuh"

__global__ void __launch_bounds__(THREADS, RESIDENT)
product(real* y, const __grid_constant__ TensorMap x, const float* packed, const real* bias, const real* residual,
        int pixels, int tiles) {
  await_previous_kernel(packed, bias, &x);
  const LayerOutput output = {y, bias, residual, pixels};
  extern __shared__ Stage stages[];  // one step's pixels and weights
  Stage& stage = stages[0];
  Barrier& full = *reinterpret_cast<Barrier*>(stages + 1);  // counts the bytes that TMA delivers
  if (threadIdx.x == 0) {
    full.init(1);
    publish_barriers();
  }
  __syncthreads();

  const Tile tile(blockIdx.x);
  Sums sums = tile.start(output);
  const int group = warpgroup();
  for (int step = 0; step < STEPS; ++step) {
    if (threadIdx.x == 0) {
      full.arrive_and_expect(stage_bytes(step));
      tile.copy_pixels(stage, x, step, full);
      tile.copy_weights(stage, packed, step, full);
    }
    full.wait(step);  // the operands have arrived
    start_products(sums, stage, step, group);
    finish_products(sums);
    __syncthreads();  // every warpgroup has finished with the stage
  }
  sums.store(output);
}
