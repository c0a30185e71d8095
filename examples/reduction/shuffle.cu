/* kernellab
op = "../reduction.py"
idea = "Warps add in registers, and only their sums pass through shared memory."
parent = "sequential"

[params]
THREADS = [256, 512, 1024]

[[launch]]
kernel = "sum"
args = ["y", "x", "N"]
block = ["THREADS"]
grid = ["ceil_div(N, THREADS)"]
clear = ["y"]
*/
#include "../block_reduce.cuh"

__global__ void sum(float* y, const float* x, int N) {
  const int i = blockIdx.x * THREADS + threadIdx.x;
  const float total = block_reduce(i < N ? x[i] : 0, Add());
  if (threadIdx.x == 0) atomicAdd(y, total);
}
