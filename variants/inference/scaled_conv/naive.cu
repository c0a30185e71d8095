/* kernellab
op = "scaled_conv"
idea = "One thread for each output, which scales each input as it reads it."
supports = ["epilogue"]
dtype = ["float32", "float16", "bfloat16"]
layout = ["nchw", "nhwc"]
precision = ["fp32", "fp64"]
define = ["C", "M", "X_GAP", "NORM", "GATED", "RECTIFIED", "RESIDUAL", "ACTIVATION", "NHWC", "REAL_BYTES", "BFLOAT"]
when = ["B * AREA * max(M, C + X_GAP) < 2**31"]

[derived]
AREA = "H * W"
OUTPUTS = "B * M * AREA"

[[launch]]
kernel = "conv"
args = ["y", "x", "w", "bias", "residual", "scale", "shift", "gate", "OUTPUTS"]
block = [128]
grid = ["ceil_div(OUTPUTS, 128)"]
*/
#include "as_floats.cuh"
#include "prologue.cuh"

__global__ void conv(real* y, const real* x, const real* w, const real* bias, const real* residual, const float* scale,
                     const float* shift, const real* gate, int count) {
  const unsigned i = blockIdx.x * 128 + threadIdx.x;
  if (i >= count) return;
  const int b = i / (M * AREA), m = (NHWC ? i : i / AREA) % M, pixel = (NHWC ? i / M : i) % AREA;
  const real* image = x + b * (AREA * (C + X_GAP));

  Sum sum = Sum(bias[m]);
  for (int c = 0; c < C; ++c) {
    const Sum input = Sum(image[NHWC ? pixel * (C + X_GAP) + c : c * AREA + pixel]);
    sum += Sum(w[m * C + c]) * prologue<Sum>(input, NORM ? scale[c] : 1, NORM ? shift[c] : 0, GATED ? Sum(gate[b * C + c]) : 1);
  }
  write_outputs<1>(y + i, &sum, residual + i);
}
