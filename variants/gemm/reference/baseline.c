/* The sequential loop nest that every speedup starts from. The shape's names are defined above it. */

void baseline(real* y, const real* x, const real* residual, const real* w, const real* bias) {
  for (long b = 0; b < B; ++b)
    for (long n = 0; n < N; ++n) {
      real sum = bias[n];
      for (long k = 0; k < K; ++k) sum += x[b * K + k] * w[k * N + n];
      y[b * N + n] = activate<ACTIVATION>(residual ? sum + residual[b * N + n] : sum);
    }
}
