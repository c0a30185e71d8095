/* kernellab
op = "conv_grad_weights"
idea = "There are few weights and long sums, so a whole block shares the sums of one row of a filter."
parent = "naive"
precision = ["fp32", "fp64"]
define = ["C", "H", "W", "M", "K", "STRIDE", "PAD", "H_OUT", "W_OUT"]
when = ["K < 32", "B * H_OUT * W_OUT < 2**31"]

[params]
BLOCK = [512, 128, 256, 1024]

[[launch]]
kernel = "grad_weights"
args = ["dw", "dbias", "dy", "x", "B"]
block = ["BLOCK"]
grid = ["M * C * K"]
*/
#include "warp.cuh"

__global__ void __launch_bounds__(BLOCK)
grad_weights(real* __restrict__ dw, real* __restrict__ dbias, const real* __restrict__ dy,
             const real* __restrict__ x, int B) {
  const int p = blockIdx.x % K, c = blockIdx.x / K % C, m = blockIdx.x / K / C;
  real sum[K + 1] = {};  // the last is the bias's
  for (unsigned i = threadIdx.x; i < B * H_OUT * W_OUT; i += BLOCK) {
    const size_t b = i / (H_OUT * W_OUT);
    const real gradient = dy[(b * M + m) * H_OUT * W_OUT + i % (H_OUT * W_OUT)];
    const int r = i / W_OUT % H_OUT * STRIDE + p - PAD, left = i % W_OUT * STRIDE - PAD;
#pragma unroll
    for (int q = 0; q < K; ++q)
      if (PAD == 0 || (unsigned(r) < H && unsigned(left + q) < W))
        sum[q] += gradient * x[((b * C + c) * H + r) * W + left + q];
    sum[K] += gradient;
  }

  // No atomics, so that the same seed gives the same training.
  __shared__ real of_warp[BLOCK / 32][K + 1];
#pragma unroll
  for (int q = 0; q <= K; ++q) {
    const real value = warp_sum(sum[q]);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32][q] = value;
  }
  __syncthreads();
  if (threadIdx.x > K) return;
  real total = 0;
  for (int warp = 0; warp < BLOCK / 32; ++warp) total += of_warp[warp][threadIdx.x];
  if (threadIdx.x < K) dw[size_t(blockIdx.x) * K + threadIdx.x] = total;
  if (threadIdx.x == K && c == 0 && p == 0) dbias[m] = total;
}
