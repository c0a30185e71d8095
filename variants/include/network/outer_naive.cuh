// A dense layer's gradient, the sum over the batch of x[b][k] * dy[b][n], with a few threads for each weight.
// The bias is one more row of weights, whose input is always 1.
#pragma once

template <class Weight, class Bias>
__device__ inline void outer_products(const real* dy, const real* x, Weight write_weight, Bias write_bias) {
  __shared__ real partial[SHARES][BLOCK];
  const unsigned i = blockIdx.x * BLOCK + threadIdx.x, k = i / N, n = i % N;
  real sum = 0;
  if (k <= K)
#pragma unroll 10
    for (int b = threadIdx.y; b < B; b += SHARES) sum += (k < K ? x[size_t(b) * K + k] : 1) * dy[size_t(b) * N + n];
  partial[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y > 0 || k > K) return;
  for (int share = 1; share < SHARES; ++share) sum += partial[share][threadIdx.x];
  k < K ? write_weight(i, sum) : write_bias(n, sum);
}
