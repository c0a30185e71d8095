/* kernellab
op = "../reduction.py"
idea = "The upper half is added to the lower, so the working threads fill whole warps."
parent = "interleaved"

[params]
THREADS = [256, 512, 1024]

[[launch]]
kernel = "sum"
args = ["y", "x", "N"]
block = ["THREADS"]
grid = ["ceil_div(N, THREADS)"]
clear = ["y"]
*/
__global__ void sum(float* y, const float* x, int N) {
  __shared__ float partial[THREADS];
  const int t = threadIdx.x, i = blockIdx.x * THREADS + t;
  partial[t] = i < N ? x[i] : 0;
  for (int stride = THREADS / 2; stride > 0; stride /= 2) {
    __syncthreads();
    if (t < stride) partial[t] += partial[t + stride];
  }
  if (t == 0) atomicAdd(y, partial[0]);
}
