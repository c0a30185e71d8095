/* kernellab
op = "../reduction.py"
idea = "Each block adds neighbouring pairs in shared memory, then pairs of pairs."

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
  for (int stride = 1; stride < THREADS; stride *= 2) {
    __syncthreads();
    // The working threads lie scattered over the warps, so nearly every warp diverges.
    if (t % (2 * stride) == 0) partial[t] += partial[t + stride];
  }
  if (t == 0) atomicAdd(y, partial[0]);
}
