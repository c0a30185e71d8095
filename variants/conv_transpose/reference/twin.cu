// The float64 reference on the GPU.
#include "../../conv/reference/place.cuh"

extern "C" __global__ void reference(double* y, const real* x, const real* residual, const real* w, const real* bias) {
  const Index outputs = B * M * H_OUT * W_OUT, step = Index(gridDim.x) * blockDim.x, maps = M / GROUPS;
  for (Index n = Index(blockIdx.x) * blockDim.x + threadIdx.x; n < outputs; n += step) {
    const Index column = n % W_OUT, row = n / W_OUT % H_OUT, m = n / W_OUT / H_OUT % M, b = n / W_OUT / H_OUT / M;
    const Index output = place(b, m, row, column, M, H_OUT, W_OUT), first = m / maps * (C / GROUPS);
    double sum = double(bias[m]) + (RESIDUAL ? double(residual[output]) : 0);
    for (int p = 0; p < K_H; ++p)
      for (int q = 0; q < K_W; ++q) {
        const Index i = row + PAD_H - p * DILATION_H, j = column + PAD_W - q * DILATION_W;
        if (i < 0 || i % STRIDE_H || i / STRIDE_H >= H || j < 0 || j % STRIDE_W || j / STRIDE_W >= W) continue;
        for (Index c = first; c < first + C / GROUPS; ++c)
          sum += double(x[place(b, c, i / STRIDE_H, j / STRIDE_W, C, H, W)]) * double(w[((c * maps + m % maps) * K_H + p) * K_W + q]);
      }
    y[place(b, m, row, column, M + GAP, H_OUT, W_OUT)] = activate<ACTIVATION>(sum);
  }
}
