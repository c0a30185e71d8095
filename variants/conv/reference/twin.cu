// The float64 reference on the GPU, for sizes that NumPy would take too long over.
// The shape's names and the type `real` are defined above this text.

extern "C" __global__ void reference(double* y, const real* x, const real* w, const real* bias) {
  const long long outputs = 1LL * B * M * H_OUT * W_OUT, step = 1LL * gridDim.x * blockDim.x;
  for (long long i = 1LL * blockIdx.x * blockDim.x + threadIdx.x; i < outputs; i += step) {
    const long long left = i % W_OUT * STRIDE - PAD, top = i / W_OUT % H_OUT * STRIDE - PAD;
    const long long m = i / W_OUT / H_OUT % M, b = i / W_OUT / H_OUT / M;
    double sum = bias[m];
    for (int c = 0; c < C; ++c)
      for (int p = 0; p < K; ++p)
        for (int q = 0; q < K; ++q)
          if (top + p >= 0 && top + p < H && left + q >= 0 && left + q < W)
            sum += double(x[((b * C + c) * H + top + p) * W + left + q]) * w[((m * C + c) * K + p) * K + q];
    y[i] = RELU && sum < 0 ? 0 : sum;
  }
}
