/* kernellab
op = "gemm"
idea = "With few rows, reading the weights is the whole cost: read each once, and use it for every row."
parent = "coalesced"
supports = ["BIAS", "RELU"]
precision = ["fp32", "fp64"]
define = ["B", "K", "N", "RELU"]
coarsening = "OUTPUTS"
when = [
  "B <= 8  # each thread keeps a sum for every row of x",
  "OUTPUTS * B <= 32 and OUTPUTS * UNROLL <= 16",
  "THREADS * UNROLL <= max(round_up(VECTORS, 32), 64)",
]

[params]
THREADS = [128, 32, 64, 256, 512]
OUTPUTS = [2, 1, 4, 8]  # columns of y for each block
UNROLL = [2, 1, 4, 8]

[derived]
WIDTH = "gcd(K, 16 // REAL_BYTES)"
VECTORS = "K // WIDTH"

[workspace]
columns = "N * K"

[loads]
global = "1 / B + 1 / OUTPUTS"

[[prepare]]
kernel = "transpose"
args = ["columns", "w"]
block = [256]
grid = ["ceil_div(N * K, 256)"]

[[launch]]
kernel = "gemm"
args = ["y", "x", "columns", "bias"]
block = ["THREADS"]
grid = ["ceil_div(N, OUTPUTS)"]
*/
#include "common.cuh"
#include "dependent_launch.cuh"

// From [K, N] to [N, K]: all the weights of one output become one run of memory.
__global__ void transpose(real* columns, const real* w) {
  const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < size_t(N) * K) columns[i] = w[i % K * N + i / K];
}

__global__ void __launch_bounds__(THREADS)
gemm(real* __restrict__ y, const real* __restrict__ x, const real* __restrict__ columns,
     const real* __restrict__ bias) {
  await_previous_kernel(columns, bias);
  const int first = blockIdx.x * OUTPUTS;
  real sum[OUTPUTS][B] = {};
  // Memory is only kept busy by many reads in flight: OUTPUTS * UNROLL of them for each thread.
  constexpr int unroll = UNROLL;
#pragma unroll unroll
  for (int round = 0; round < (VECTORS + THREADS - 1) / THREADS; ++round) {
    const int k = (round * THREADS + threadIdx.x) * WIDTH;
    if (VECTORS % THREADS && k >= K) break;
#pragma unroll
    for (int n = 0; n < OUTPUTS; ++n) {
      const auto weights = load<WIDTH>(columns + size_t(min(first + n, N - 1)) * K + k);
#pragma unroll
      for (int b = 0; b < B; ++b) {
        const auto inputs = load<WIDTH>(x + b * K + k);
#pragma unroll
        for (int v = 0; v < WIDTH; ++v) sum[n][b] += inputs.at[v] * weights.at[v];
      }
    }
  }

  // Add up each warp by shuffles, and then the warps through shared memory.
  __shared__ real of_warp[THREADS / 32][OUTPUTS * B];
#pragma unroll
  for (int i = 0; i < OUTPUTS * B; ++i) {
    real value = sum[i % OUTPUTS][i / OUTPUTS];
#pragma unroll
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(0xffffffff, value, distance);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32][i] = value;
  }
  __syncthreads();
  const int n = first + threadIdx.x % OUTPUTS, b = threadIdx.x / OUTPUTS;
  if (b >= B || n >= N) return;
  real total = bias[n];
  for (int warp = 0; warp < THREADS / 32; ++warp) total += of_warp[warp][threadIdx.x];
  y[size_t(b) * N + n] = activate(total);
}
