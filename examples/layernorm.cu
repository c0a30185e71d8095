/* kernellab
op = "layernorm.py"
idea = "A block holds a row in its registers, and takes the mean before the variance."
define = ["N"]
when = ["EACH <= 64  # a row must fit in the block's registers"]

[params]
THREADS = [128, 32, 64, 256, 512, 1024]

[derived]
EACH = "ceil_div(N, THREADS)"

[[launch]]
kernel = "layernorm"
args = ["y", "x", "gain", "eps"]
block = ["THREADS"]
grid = ["B"]
*/
#include "block_reduce.cuh"

__global__ void layernorm(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ gain,
                          float eps) {
  const size_t row = size_t(blockIdx.x) * N;
  float own[EACH], sum = 0, squares = 0;
#pragma unroll
  for (int k = 0, i = threadIdx.x; k < EACH; k++, i += THREADS) sum += own[k] = i < N ? x[row + i] : 0;
  const float mean = block_reduce(sum, Add()) / N;
  // Squares of the deviations: the mean of x * x, less mean * mean, would cancel.
#pragma unroll
  for (int k = 0, i = threadIdx.x; k < EACH; k++, i += THREADS)
    if (i < N) squares += (own[k] - mean) * (own[k] - mean);
  const float scale = rsqrtf(block_reduce(squares, Add()) / N + eps);
#pragma unroll
  for (int k = 0, i = threadIdx.x; k < EACH; k++, i += THREADS)
    if (i < N) y[row + i] = gain[i] * (own[k] - mean) * scale;
}
