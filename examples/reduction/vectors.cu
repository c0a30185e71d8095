/* kernellab
op = "../reduction.py"
idea = "Each thread first adds many values, which it reads four at a time."
parent = "shuffle"

[params]
THREADS = [256, 512, 1024]
READS = [8, 4, 16]

[[launch]]
kernel = "sum"
args = ["y", "x", "N"]
block = ["THREADS"]
grid = ["ceil_div(N, 4 * READS * THREADS)"]
clear = ["y"]
*/
#include "../block_reduce.cuh"

__global__ void sum(float* y, const float* __restrict__ x, int N) {
  float total = 0;
#pragma unroll
  for (int read = 0; read < READS; read++) {  // unrolled, so that all reads are in flight together
    const int i = (blockIdx.x * READS + read) * THREADS + threadIdx.x;
    const float4 four = i < N / 4 ? reinterpret_cast<const float4*>(x)[i] : float4{};
    total += (four.x + four.y) + (four.z + four.w);
  }
  if (blockIdx.x == 0 && threadIdx.x < N % 4) total += x[N - 1 - threadIdx.x];  // the last one to three
  total = block_reduce(total, Add());
  if (threadIdx.x == 0) atomicAdd(y, total);
}
