// The float64 reference on the GPU, for sizes that NumPy would take too long over.
// The shape's names, NHWC, the type `real` and `activate` are defined above this text.

#include "place.cuh"

extern "C" __global__ void reference(double* y, const real* x, const real* residual, const real* w,
                                     const real* bias) {
  const Index outputs = B * M * H_OUT * W_OUT, step = Index(gridDim.x) * blockDim.x, channels = C / GROUPS;
  for (Index n = Index(blockIdx.x) * blockDim.x + threadIdx.x; n < outputs; n += step) {
    const Index column = n % W_OUT, row = n / W_OUT % H_OUT, m = n / W_OUT / H_OUT % M, b = n / W_OUT / H_OUT / M;
    const Index output = place(b, m, row, column, M, H_OUT, W_OUT), first = m / (M / GROUPS) * channels;
    double sum = double(bias[m]) + (RESIDUAL ? double(residual[output]) : 0);
    for (int p = 0; p < K_H; ++p)
      for (int q = 0; q < K_W; ++q) {
        const Index i = row * STRIDE_H + p * DILATION_H - PAD_H, j = column * STRIDE_W + q * DILATION_W - PAD_W;
        if (i < 0 || i >= H || j < 0 || j >= W) continue;
        for (int c = 0; c < channels; ++c)
          sum += double(x[place(b, first + c, i, j, C, H, W)]) * double(w[((m * channels + c) * K_H + p) * K_W + q]);
      }
    y[place(b, m, row, column, M + GAP, H_OUT, W_OUT)] = activate<ACTIVATION>(sum);
  }
}
