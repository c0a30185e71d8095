/* kernellab
op = "conv"
idea = "Tensor cores at fp32 accuracy: each operand is split into two tf32 numbers, and three products are added."
parent = "tensor_cores"
precision = "tf32x3"
include = ["as_product.toml", "tensor_cores.toml", "gather.toml"]

[derived]
PARTS = 2
*/
#include "tensor_cores_pipeline.cuh"

__global__ void __launch_bounds__(THREADS, RESIDENT)
conv(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ packed,
     const float* __restrict__ bias, int B) {
  Sums sums = {};
  for_each_step(x, packed, B, [&](const Stage& stage) {
    // Tensor cores round their sums towards zero, so over thousands of terms the errors pile up on one side.
    // They are given one step at a time, and ordinary additions, which round to nearest, keep the total.
    Sums step = {};
#pragma unroll
    for (int slice = 0; slice < SLICES; ++slice) {
      // (high + low) * (high + low), without low * low: that is at most 2^-22 of the whole.
      const Fragments fragments(stage, slice);
      multiply(step, fragments, LOW, HIGH);
      multiply(step, fragments, HIGH, LOW);
      multiply(step, fragments, HIGH, HIGH);
    }
#pragma unroll
    for (int i = 0; i < DOWN; ++i)
#pragma unroll
      for (int j = 0; j < ACROSS; ++j)
#pragma unroll
        for (int held = 0; held < 4; ++held) sums[i][j][held] += step[i][j][held];
  });
  write_outputs(y, bias, B, sums);
}
