/* kernellab
op = "gemm"
idea = "For a few rows of any dense layer: the weights are read once, by blocks whose threads split the sum."
parent = "general"
include = ["any_gemm.toml"]
dtype = ["float32", "float16", "bfloat16"]
precision = ["fp32", "fp64", "tf32x3", "tf32", "fp16", "bf16"]
coarsening = "ROWS * VECTOR"
when = [
  "B <= 32  # with more rows, tiles share their reads better",
  "THREADS * ROWS * VECTOR * max(4, REAL_BYTES) <= 48 * 1024  # shared memory",
]

[params]
LANES = [4, 8, 2, 16, 32]  # threads side by side, each with a vector of columns
THREADS = [256, 512, 128, 1024]

[derived]
ROWS = "min(B, 4)"
VECTOR = "gcd(N, 16 // REAL_BYTES)"

[loads]
global = "1 / ROWS + 1 / VECTOR"

[[launch]]
kernel = "gemm"
args = ["y", "x", "w", "bias", "residual", "B"]
block = ["THREADS"]
grid = ["ceil_div(N, LANES * VECTOR)", "ceil_div(B, ROWS)"]
*/
// With few rows the time is that of reading w, and there are too few outputs to give each thread its own. So a
// block takes a narrow strip of w's columns, and its threads take every SLICES-th row of the strip:
//
//          lane 0   1   2   3
//   slice 0   [  ][  ][  ][  ]   k = 0, SLICES, ...
//   slice 1   [  ][  ][  ][  ]   k = 1, SLICES + 1, ...
//
// At the end the slices' sums are added in a tree, in shared memory.
#include "as_floats.cuh"
#include "dependent_launch.cuh"

constexpr int SLICES = THREADS / LANES;

__global__ void __launch_bounds__(THREADS)
gemm(real* __restrict__ y, const real* __restrict__ x, const real* __restrict__ w, const real* __restrict__ bias,
     const real* __restrict__ residual, int B) {
  await_previous_kernel(w, bias);
  const int slice = threadIdx.x / LANES, top = blockIdx.y * ROWS;
  const unsigned n = (blockIdx.x * LANES + threadIdx.x % LANES) * VECTOR;
  Sum sum[ROWS][VECTOR] = {};
#pragma unroll 8
  for (unsigned k = slice; k < K; k += SLICES) {
    Sum weights[VECTOR], input;
    read_floats<VECTOR>(weights, w + (k * N + n), n < N);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      read_floats<1>(&input, x + ((top + r) * K + k), top + r < B);
#pragma unroll
      for (int v = 0; v < VECTOR; ++v) sum[r][v] += input * weights[v];
    }
  }

  __shared__ Sum partial[ROWS * VECTOR][THREADS];
  for (int half = SLICES / 2; half > 0; half /= 2) {
#pragma unroll
    for (int i = 0; i < ROWS * VECTOR; ++i)
      if (slice >= half && slice < 2 * half) partial[i][threadIdx.x] = sum[i / VECTOR][i % VECTOR];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < ROWS * VECTOR; ++i)
      if (slice < half) sum[i / VECTOR][i % VECTOR] += partial[i][threadIdx.x + half * LANES];
  }

#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    if (slice > 0 || n >= N || top + r >= B) return;
#pragma unroll
    for (int v = 0; v < VECTOR && BIAS; ++v) sum[r][v] += Sum(bias[n + v]);
    write_outputs<VECTOR>(y + ((top + r) * N + n), sum[r], residual + ((top + r) * N + n));
  }
}
