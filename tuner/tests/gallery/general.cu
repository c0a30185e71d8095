/* kernellab
op = "conv"
idea = "Any stride, padding, bias and ReLU. Every size is an argument, so all shapes share one binary."

[[launch]]
kernel = "convolve"
args = ["y", "x", "w", "bias", "B", "C", "H", "W", "M", "K", "STRIDE", "PAD", "H_OUT", "W_OUT", "BIAS", "RELU"]
block = [32]
grid = ["ceil_div(B * M * H_OUT * W_OUT, 32)"]
*/
__global__ void convolve(float* y, const float* x, const float* w, const float* bias, int B, int C, int H, int W,
                         int M, int K, int stride, int pad, int H_out, int W_out, int has_bias, int relu) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= B * M * H_out * W_out) return;
  const int b = i / (M * H_out * W_out), m = i / (H_out * W_out) % M;
  const int top = i / W_out % H_out * stride - pad;
  const int left = i % W_out * stride - pad;

  float sum = has_bias ? bias[m] : 0;
  for (int c = 0; c < C; c++)
    for (int p = max(0, -top); p < min(K, H - top); p++)
      for (int q = max(0, -left); q < min(K, W - left); q++)
        sum += x[((b * C + c) * H + top + p) * W + left + q] * w[((m * C + c) * K + p) * K + q];
  y[i] = relu ? fmaxf(sum, 0) : sum;
}
