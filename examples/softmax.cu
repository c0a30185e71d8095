/* kernellab
op = "softmax.py"
idea = "A block holds a row in its registers, so that memory is read once and written once."
define = ["N"]
when = ["EACH <= 64  # a row must fit in the block's registers"]

[params]
THREADS = [128, 32, 64, 256, 512, 1024]

[derived]
EACH = "ceil_div(N, THREADS)"

[[launch]]
kernel = "softmax"
args = ["y", "x"]
block = ["THREADS"]
grid = ["B"]
*/
#include "block_reduce.cuh"

__global__ void softmax(float* __restrict__ y, const float* __restrict__ x) {
  const size_t row = size_t(blockIdx.x) * N;
  float own[EACH], largest = -INFINITY, sum = 0;
#pragma unroll
  for (int k = 0, i = threadIdx.x; k < EACH; k++, i += THREADS) {
    own[k] = i < N ? x[row + i] : -INFINITY;
    largest = fmaxf(largest, own[k]);
  }
  largest = block_reduce(largest, Max());  // subtracted, so that no power overflows
#pragma unroll
  for (int k = 0; k < EACH; k++) sum += own[k] = expf(own[k] - largest);
  const float scale = 1 / block_reduce(sum, Add());
#pragma unroll
  for (int k = 0, i = threadIdx.x; k < EACH; k++, i += THREADS)
    if (i < N) y[row + i] = own[k] * scale;
}
