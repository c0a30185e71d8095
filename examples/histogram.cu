/* kernellab
op = "histogram.py"
idea = "Privatization: each block counts in shared memory, and adds its counts once."

[params]
THREADS = [256, 512, 1024]
PER_THREAD = [64, 16, 256]

[[launch]]
kernel = "histogram"
args = ["counts", "x", "N"]
block = ["THREADS"]
grid = ["ceil_div(N, THREADS * PER_THREAD)"]
clear = ["counts"]
*/
#include <cstdint>

__global__ void histogram(int* counts, const uint8_t* x, int N) {
  __shared__ int own[256];
  if (threadIdx.x < 256) own[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * THREADS + threadIdx.x; i < N; i += gridDim.x * THREADS) atomicAdd(&own[x[i]], 1);
  __syncthreads();
  if (threadIdx.x < 256) atomicAdd(&counts[threadIdx.x], own[threadIdx.x]);
}
