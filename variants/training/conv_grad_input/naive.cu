/* kernellab
op = "conv_grad_input"
idea = "One thread for each input pixel gathers from every output whose filter covered it."
precision = ["fp32", "fp64"]
define = ["C", "H", "W", "M", "K", "STRIDE", "PAD", "H_OUT", "W_OUT"]

[params]
BLOCK = [128, 64, 256]

[[launch]]
kernel = "grad_input"
args = ["dx", "dy", "w", "B"]
block = ["BLOCK"]
grid = ["ceil_div(B * C * H * W, BLOCK)"]
*/
__global__ void grad_input(real* __restrict__ dx, const real* __restrict__ dy, const real* __restrict__ w, int B) {
  const size_t i = size_t(blockIdx.x) * BLOCK + threadIdx.x, b = i / W / H / C;
  const int column = i % W + PAD, row = i / W % H + PAD, c = i / W / H % C;
  if (b >= B) return;
  real sum = 0;
  for (int m = 0; m < M; ++m) {
    const real* channel = dy + (b * M + m) * H_OUT * W_OUT;
    const real* filter = w + (size_t(m) * C + c) * K * K;
    for (int p = 0; p < K; ++p)
      for (int q = 0; q < K; ++q) {
        const unsigned down = row - p, across = column - q;  // where that output's filter began
        if (down % STRIDE == 0 && across % STRIDE == 0 && down < H_OUT * STRIDE && across < W_OUT * STRIDE)
          sum += channel[size_t(down / STRIDE) * W_OUT + across / STRIDE] * filter[p * K + q];
      }
  }
  dx[i] = sum;
}
