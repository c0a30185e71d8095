/* The sequential loop nest that every speedup starts from. */

void baseline(real* y, const real* x, const real* w, const real* bias, long B, long C, long H, long W,
              long M, long K, long STRIDE, long PAD, long BIAS, long RELU, long H_OUT, long W_OUT) {
  for (long b = 0; b < B; ++b)
    for (long m = 0; m < M; ++m)
      for (long row = 0; row < H_OUT; ++row)
        for (long col = 0; col < W_OUT; ++col) {
          real sum = BIAS ? bias[m] : 0;
          for (long c = 0; c < C; ++c)
            for (long p = 0; p < K; ++p)
              for (long q = 0; q < K; ++q) {
                const long i = row * STRIDE + p - PAD, j = col * STRIDE + q - PAD;
                if (i >= 0 && i < H && j >= 0 && j < W)
                  sum += x[((b * C + c) * H + i) * W + j] * w[((m * C + c) * K + p) * K + q];
              }
          y[((b * M + m) * H_OUT + row) * W_OUT + col] = RELU && sum < 0 ? 0 : sum;
        }
}
