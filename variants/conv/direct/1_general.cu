/* kernellab
op = "conv"
idea = "One thread for each output element of any convolution: groups, dilation, every dtype and both layouts."
parent = "naive"
supports = ["rectangular", "DILATION", "GROUPS", "epilogue"]
dtype = ["float32", "float16", "bfloat16"]
layout = ["nchw", "nhwc"]
precision = ["fp32", "fp64", "tf32x3", "tf32", "fp16", "bf16"]
define = [
  "C", "H", "W", "M", "H_OUT", "W_OUT", "GROUPS", "K_H", "K_W", "STRIDE_H", "STRIDE_W", "PAD_H", "PAD_W",
  "DILATION_H", "DILATION_W", "NHWC", "REAL_BYTES", "BFLOAT", "ACTIVATION", "RESIDUAL",
]

[params]
THREADS = [256, 128, 512]

[loads]
global = 2

[[launch]]
kernel = "conv"
args = ["y", "x", "w", "bias", "residual", "B"]
block = ["THREADS"]
grid = ["ceil_div(B * M * H_OUT * W_OUT, THREADS)"]
*/
// The definition of the operation, and the kernel that is left when no faster one applies. It uses no tensor
// cores, so it is at least as accurate as any precision class asks.
#include "as_floats.cuh"
#include "dependent_launch.cuh"

// Input and output channels are each cut into GROUPS runs, and an output sees only the inputs of its own group.
constexpr int GROUP_INPUTS = C / GROUPS, GROUP_OUTPUTS = M / GROUPS;

__global__ void __launch_bounds__(THREADS)
conv(real* y, const real* x, const real* w, const real* bias, const real* residual, int B) {
  await_previous_kernel(w, bias);
  // Threads follow the order of y in memory, so that a warp writes one run of it.
  constexpr size_t pixels = size_t(H_OUT) * W_OUT;
  const size_t index = size_t(blockIdx.x) * THREADS + threadIdx.x, b = index / (M * pixels);
  if (b >= B) return;
  const size_t m = (NHWC ? index : index / pixels) % M, pixel = (NHWC ? index / M : index) % pixels;
  const long long top = pixel / W_OUT * STRIDE_H - PAD_H, left = pixel % W_OUT * STRIDE_W - PAD_W;

  constexpr size_t channel_pitch = NHWC ? 1 : size_t(H) * W, pixel_pitch = NHWC ? C : 1;
  const real* group = x + b * C * H * W + m / GROUP_OUTPUTS * GROUP_INPUTS * channel_pitch;
  const real* filter = w + m * GROUP_INPUTS * K_H * K_W;

  Sum sum = Sum(bias[m]);
  for (int p = 0; p < K_H; ++p)
    for (int q = 0; q < K_W; ++q) {
      const long long i = top + p * DILATION_H, j = left + q * DILATION_W;
      if (i < 0 || i >= H || j < 0 || j >= W) continue;  // the padding adds nothing
      for (int c = 0; c < GROUP_INPUTS; ++c)
        sum += Sum(group[(i * W + j) * pixel_pitch + c * channel_pitch]) * Sum(filter[(c * K_H + p) * K_W + q]);
    }
  write_outputs<1>(y + index, &sum, residual + index);
}
