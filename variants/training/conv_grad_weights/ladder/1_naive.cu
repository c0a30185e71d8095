/* kernellab
op = "conv_grad_weights"
idea = "One thread for each weight correlates x with dy over the whole batch."
precision = ["fp32", "fp64"]
define = ["C", "H", "W", "M", "K", "STRIDE", "PAD", "H_OUT", "W_OUT"]

[params]
BLOCK = [64, 32, 128]

[[launch]]
kernel = "grad_weights"
args = ["dw", "dbias", "dy", "x", "B"]
block = ["BLOCK"]
grid = ["ceil_div(M * C * K * K, BLOCK)"]
*/
__global__ void grad_weights(real* dw, real* dbias, const real* dy, const real* x, int B) {
  const size_t i = size_t(blockIdx.x) * BLOCK + threadIdx.x, m = i / (K * K) / C;
  const int q = i % K, p = i / K % K, c = i / (K * K) % C;
  if (m >= M) return;
  real total = 0, bias_total = 0;
  for (size_t b = 0; b < B; ++b)
    for (int row = 0; row < H_OUT; ++row) {
      real sum = 0, bias_sum = 0;  // a row at a time, since one long sum would lose precision
      for (int column = 0; column < W_OUT; ++column) {
        const real gradient = dy[((b * M + m) * H_OUT + row) * W_OUT + column];
        const int r = row * STRIDE + p - PAD, s = column * STRIDE + q - PAD;
        if (unsigned(r) < H && unsigned(s) < W) sum += gradient * x[((b * C + c) * H + r) * W + s];
        bias_sum += gradient;
      }
      total += sum, bias_total += bias_sum;
    }
  dw[i] = total;
  if (i % (C * K * K) == 0) dbias[m] = bias_total;
}
