/* The sequential loop nest that every speedup starts from. */

void baseline(real* y, const real* x, const real* w, const real* bias, long B, long K, long N, long BIAS,
              long RELU) {
  for (long b = 0; b < B; ++b)
    for (long n = 0; n < N; ++n) {
      real sum = BIAS ? bias[n] : 0;
      for (long k = 0; k < K; ++k) sum += x[b * K + k] * w[k * N + n];
      y[b * N + n] = RELU && sum < 0 ? 0 : sum;
    }
}
