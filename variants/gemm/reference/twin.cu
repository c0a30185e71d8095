// The float64 reference on the GPU, for sizes that NumPy would take too long over.
// The shape's names, the type `real` and `activate` are defined above this text.

extern "C" __global__ void reference(double* y, const real* x, const real* residual, const real* w,
                                     const real* bias) {
  const long long step = 1LL * gridDim.x * blockDim.x;
  for (long long i = 1LL * blockIdx.x * blockDim.x + threadIdx.x; i < B * N; i += step) {
    const long long b = i / N, n = i % N;
    double sum = double(bias[n]) + (RESIDUAL ? double(residual[i]) : 0);
    for (long long k = 0; k < K; ++k) sum += double(x[b * K + k]) * double(w[k * N + n]);
    y[i] = activate<ACTIVATION>(sum);
  }
}
