/* kernellab
op = "conv"
idea = "A whole channel is copied to dynamic shared memory, asynchronously."
when = ["STRIDE == 1", "PAD == 0", "H_OUT * W_OUT <= 1024"]

[[launch]]
kernel = "conv"
args = ["y", "x", "w", "C", "H", "W", "K"]
block = ["W_OUT", "H_OUT"]
grid = ["M", "B"]
shared = "4 * H * W"
*/
#include "async_copy.cuh"

__global__ void conv(float* y, const float* x, const float* w, int C, int H, int W, int K) {
  extern __shared__ float channel[];
  const int id = threadIdx.y * blockDim.x + threadIdx.x, threads = blockDim.x * blockDim.y;
  float sum = 0;
  for (int c = 0; c < C; c++) {
    for (int i = id; i < H * W; i += threads) copy_async<4>(channel + i, x + (blockIdx.y * C + c) * H * W + i);
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();  // the channel is whole
    for (int tap = 0; tap < K * K; tap++)
      sum += channel[(threadIdx.y + tap / K) * W + threadIdx.x + tap % K] * w[(blockIdx.x * C + c) * K * K + tap];
    __syncthreads();  // everyone has read it
  }
  y[(blockIdx.y * gridDim.x + blockIdx.x) * threads + id] = sum;
}
