/* kernellab
op = "conv"
idea = "One thread for each output element, with index macros."
when = ["STRIDE == 1", "PAD == 0", "not BIAS"]

[params]
TILE = [8, 16, 32]

[[launch]]
kernel = "conv_forward"
args = ["y", "x", "w", "B", "M", "C", "H", "W", "K"]
block = ["TILE", "TILE"]
grid = ["ceil_div(H_OUT, TILE) * ceil_div(W_OUT, TILE)", "M", "B"]
*/
#define y4d(i3, i2, i1, i0) y[(i3) * (M * H_out * W_out) + (i2) * (H_out * W_out) + (i1) * (W_out) + (i0)]
#define x4d(i3, i2, i1, i0) x[(i3) * (C * H * W) + (i2) * (H * W) + (i1) * (W) + (i0)]
#define k4d(i3, i2, i1, i0) k[(i3) * (C * K * K) + (i2) * (K * K) + (i1) * (K) + (i0)]

__global__ void conv_forward(float* y, const float* x, const float* k, int B, int M, int C, int H, int W, int K) {
  const int H_out = H - K + 1, W_out = W - K + 1;
  const int W_grid = ceil(W_out / (float)TILE);
  const int b = blockIdx.z, m = blockIdx.y;
  const int h = blockIdx.x / W_grid * TILE + threadIdx.y;
  const int w = blockIdx.x % W_grid * TILE + threadIdx.x;
  if (h >= H_out || w >= W_out) return;

  float sum = 0;
  for (int c = 0; c < C; c++)
    for (int p = 0; p < K; p++)
      for (int q = 0; q < K; q++)
        sum += x4d(b, c, h + p, w + q) * k4d(m, c, p, q);
  y4d(b, m, h, w) = sum;
}
