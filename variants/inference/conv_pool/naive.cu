/* kernellab
op = "conv_pool"
idea = "One thread for each pooled output. The convolution's own output never reaches memory."
supports = ["BIAS", "RELU"]
precision = ["fp32", "fp64"]
define = ["C", "H", "W", "M", "K", "STRIDE", "PAD", "RELU", "POOL", "H_OUT", "W_OUT", "H_POOLED", "W_POOLED"]
when = ["OUTPUTS < 2**31"]

[params]
BLOCK = [128, 64, 256]

[derived]
OUTPUTS = "B * M * H_POOLED * W_POOLED"

[[launch]]
kernel = "conv_pool"
args = ["y", "x", "w", "bias", "OUTPUTS"]
block = ["BLOCK"]
grid = ["ceil_div(OUTPUTS, BLOCK)"]
*/
#include "common.cuh"

__global__ void conv_pool(real* y, const real* x, const real* w, const real* bias, int count) {
  const unsigned i = blockIdx.x * BLOCK + threadIdx.x;
  if (i >= count) return;
  const int left = i % W_POOLED * POOL, top = i / W_POOLED % H_POOLED * POOL, m = i / W_POOLED / H_POOLED % M;
  const real* image = x + size_t(i / W_POOLED / H_POOLED / M) * C * H * W;

  real largest = 0;
  for (int row = top; row < min(top + POOL, H_OUT); ++row)
    for (int column = left; column < min(left + POOL, W_OUT); ++column) {
      real sum = bias[m];
      for (int c = 0; c < C; ++c)
        for (int p = 0; p < K; ++p)
          for (int q = 0; q < K; ++q) {
            const int r = row * STRIDE + p - PAD, s = column * STRIDE + q - PAD;
            if (unsigned(r) < H && unsigned(s) < W)
              sum += image[(size_t(c) * H + r) * W + s] * w[((size_t(m) * C + c) * K + p) * K + q];
          }
      largest = row == top && column == left ? sum : max(largest, sum);
    }
  y[i] = activate(largest);
}
