/* kernellab
op = "conv_grad_weights"
idea = "A block for each weight of any convolution: groups, dilation, every dtype and both layouts."
parent = "blocked"
include = ["any_layer.toml"]
precision = ["fp32", "fp64"]

[params]
THREADS = [128, 32, 512]

[[launch]]
kernel = "grad_weights"
args = ["dw", "dbias", "dy", "x", "PIXELS"]
block = ["THREADS"]
grid = ["min(M * (TERMS + 1), 2**30)"]
*/
// The definition of the operation, and the kernel that is left when no faster one applies. The bias is one more
// weight, whose input is always 1.
#include "any_layer.cuh"

__global__ void __launch_bounds__(THREADS)
grad_weights(real* dw, real* dbias, const real* dy, const real* x, long long pixels) {
  using Index = long long;
  __shared__ double sums[THREADS];  // a thread may add millions of products
  for (Index weight = blockIdx.x; weight < M * Index(TERMS + 1); weight += gridDim.x) {
    const Index m = weight / (TERMS + 1), term = weight % (TERMS + 1);
    const Index c = m / GROUP_OUTPUTS * GROUP_INPUTS + term / TAPS, p = term % TAPS / K_W, q = term % K_W;
    double sum = 0;
    for (Index pixel = threadIdx.x; pixel < pixels; pixel += THREADS) {
      const Index b = pixel / W_OUT / H_OUT, row = pixel / W_OUT % H_OUT, column = pixel % W_OUT;
      const Index i = row * STRIDE_H + p * DILATION_H - PAD_H, j = column * STRIDE_W + q * DILATION_W - PAD_W;
      const Sum gradient = Sum(dy[in_dy(b, m, row, column)]);
      if (term == TERMS) sum += gradient;
      else if (0 <= i && i < H && 0 <= j && j < W) sum += gradient * Sum(x[in_x(b, c, i, j)]);
    }
    sums[threadIdx.x] = sum;
    for (int half = THREADS / 2; half > 0; half /= 2) {
      __syncthreads();
      if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (threadIdx.x == 0) (term < TERMS ? dw[m * TERMS + term] : dbias[m]) = real(Sum(sums[0]));
    __syncthreads();  // the sums have been read
  }
}
