/* The sequential loop nest that every speedup starts from. The shape's names are defined above it. */

void baseline(real* y, const real* x, const real* residual, const real* w, const real* bias) {
  const long channels = C / GROUPS;
  for (long b = 0; b < B; ++b)
    for (long m = 0; m < M; ++m) {
      const real* image = x + (b * C + m / (M / GROUPS) * channels) * H * W;
      for (long row = 0; row < H_OUT; ++row)
        for (long col = 0; col < W_OUT; ++col) {
          const long output = ((b * M + m) * H_OUT + row) * W_OUT + col;
          real sum = bias[m];
          for (long c = 0; c < channels; ++c)
            for (long p = 0; p < K_H; ++p)
              for (long q = 0; q < K_W; ++q) {
                const long i = row * STRIDE_H + p * DILATION_H - PAD_H;
                const long j = col * STRIDE_W + q * DILATION_W - PAD_W;
                if (i >= 0 && i < H && j >= 0 && j < W)
                  sum += image[(c * H + i) * W + j] * w[((m * channels + c) * K_H + p) * K_W + q];
              }
          y[output] = activate<ACTIVATION>(residual ? sum + residual[output] : sum);
        }
    }
}
