// The float64 reference on the GPU, for sizes that NumPy would take too long over.
// The shape's names and the type `real` are defined above this text.

extern "C" __global__ void reference(double* y, const real* x, const real* w, const real* bias) {
  const long long step = 1LL * gridDim.x * blockDim.x;
  for (long long i = 1LL * blockIdx.x * blockDim.x + threadIdx.x; i < 1LL * B * N; i += step) {
    const long long b = i / N, n = i % N;
    double sum = bias[n];
    for (long long k = 0; k < K; ++k) sum += double(x[b * K + k]) * w[k * N + n];
    y[i] = RELU && sum < 0 ? 0 : sum;
  }
}
