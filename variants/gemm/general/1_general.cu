/* kernellab
op = "gemm"
idea = "One thread for each output element of any dense layer: every dtype, and the whole epilogue."
parent = "coalesced"
supports = ["epilogue"]
dtype = ["float32", "float16", "bfloat16"]
precision = ["fp32", "fp64", "tf32x3", "tf32", "fp16", "bf16"]
define = ["K", "N", "REAL_BYTES", "BFLOAT", "ACTIVATION", "RESIDUAL"]

[params]
THREADS = [256, 128, 512]

[loads]
global = 2

[[launch]]
kernel = "gemm"
args = ["y", "x", "w", "bias", "residual", "B"]
block = ["THREADS"]
grid = ["ceil_div(B * N, THREADS)"]
*/
// The definition of the operation, and the kernel that is left when no faster one applies. It uses no tensor
// cores, so it is at least as accurate as any precision class asks.
#include "as_floats.cuh"
#include "dependent_launch.cuh"

__global__ void __launch_bounds__(THREADS)
gemm(real* y, const real* x, const real* w, const real* bias, const real* residual, int B) {
  await_previous_kernel(w, bias);
  const size_t index = size_t(blockIdx.x) * THREADS + threadIdx.x, b = index / N, n = index % N;
  if (b >= B) return;

  Sum sum = Sum(bias[n]);
  for (size_t k = 0; k < K; ++k) sum += Sum(x[b * K + k]) * Sum(w[k * N + n]);
  write_outputs<1>(y + index, &sum, residual + index);
}
