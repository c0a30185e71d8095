/* kernellab
op = "conv"
idea = "The implicit product on tensor cores: operands are rounded to tf32, and a warp multiplies whole tiles."
parent = "implicit"
precision = "tf32"
include = ["as_product.toml", "tensor_cores.toml", "gather.toml"]
*/
#include "tensor_cores_pipeline.cuh"

__global__ void __launch_bounds__(THREADS, RESIDENT)
conv(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ packed,
     const float* __restrict__ bias, int B) {
  Sums sums = {};
  for_each_step(x, packed, B, [&](const Stage& stage) {
#pragma unroll
    for (int slice = 0; slice < SLICES; ++slice) multiply(sums, Fragments(stage, slice), HIGH, HIGH);
  });
  write_outputs(y, bias, B, sums);
}
