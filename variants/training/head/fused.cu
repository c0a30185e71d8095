/* kernellab
op = "head"
idea = "One block takes a row to the loss and back. Its weights stay in registers for both directions."
precision = ["fp32", "fp64"]
define = ["B", "K", "N", "PERCENT"]
when = ["N <= 32  # one warp does the softmax", "EACH * N * REAL_BYTES <= 400", "THREADS < 2 * K or THREADS == 32"]

[params]
THREADS = [256, 32, 64, 128, 512, 1024]

[derived]
EACH = "ceil_div(K, THREADS)"

[[launch]]
kernel = "head"
args = ["dx", "hidden", "dy", "errors", "x", "labels", "key", "w", "bias"]
block = ["THREADS"]
grid = ["B"]
*/
#include "dropout.cuh"
#include "warp.cuh"

__global__ void __launch_bounds__(THREADS)
head(real* __restrict__ dx, real* __restrict__ hidden, real* __restrict__ dy, real* __restrict__ errors,
     const real* __restrict__ x, const unsigned char* __restrict__ labels, const unsigned* __restrict__ key,
     const real* __restrict__ w, const real* __restrict__ bias) {
  __shared__ real of_warp[THREADS / 32][N], gradient[N];
  const size_t b = blockIdx.x;
  const int lane = threadIdx.x % 32;
  const bool is_label = labels[b] == lane;
  real logit = bias[min(lane, N - 1)];

  real weights[EACH][N], passes[EACH], sum[N] = {};  // `passes` is the slope of dropout and ReLU together
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    const int k = i * THREADS + threadIdx.x;
    if (k >= K) break;
    passes[i] = x[b * K + k] < 0 ? 0 : dropout_factor(*key, b * K + k);
    const real value = hidden[b * K + k] = x[b * K + k] * passes[i];
#pragma unroll
    for (int n = 0; n < N; ++n) sum[n] += value * (weights[i][n] = w[k * N + n]);
  }
#pragma unroll
  for (int n = 0; n < N; ++n)
    if (const real total = warp_sum(sum[n]); lane == 0) of_warp[threadIdx.x / 32][n] = total;
  __syncthreads();

  if (threadIdx.x < 32) {
#pragma unroll
    for (int warp = 0; warp < THREADS / 32; ++warp) logit += of_warp[warp][min(lane, N - 1)];
    const real probability = warp_softmax(logit, N);
    if (lane < N) dy[b * N + lane] = gradient[lane] = (probability - is_label) / B;
    if (is_label) errors[b] = 100 * (1 - probability);
  }
  __syncthreads();

#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    const int k = i * THREADS + threadIdx.x;
    if (k >= K) break;
    real back = 0;
#pragma unroll
    for (int n = 0; n < N; ++n) back += gradient[n] * weights[i][n];
    dx[b * K + k] = back * passes[i];
  }
}
