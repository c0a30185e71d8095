// The float64 reference on the GPU.
#include "../../../conv/reference/place.cuh"

extern "C" __global__ void reference(double* dx, const real* dy, const real* w) {
  const Index outputs = B * C * H * W, step = Index(gridDim.x) * blockDim.x, channels = C / GROUPS;
  for (Index n = Index(blockIdx.x) * blockDim.x + threadIdx.x; n < outputs; n += step) {
    const Index column = n % W, row = n / W % H, c = n / W / H % C, b = n / W / H / C, first = c / channels * (M / GROUPS);
    double sum = 0;
    for (int p = 0; p < K_H; ++p)
      for (int q = 0; q < K_W; ++q) {
        const Index i = row + PAD_H - p * DILATION_H, j = column + PAD_W - q * DILATION_W;
        if (i < 0 || i % STRIDE_H || i / STRIDE_H >= H_OUT || j < 0 || j % STRIDE_W || j / STRIDE_W >= W_OUT) continue;
        for (Index m = first; m < first + M / GROUPS; ++m)
          sum += double(dy[place(b, m, i / STRIDE_H, j / STRIDE_W, M, H_OUT, W_OUT)]) *
                 double(w[((m * channels + c % channels) * K_H + p) * K_W + q]);
      }
    dx[place(b, c, row, column, C, H, W)] = sum;
  }
}
