// The input pixels under one output pixel's filter: one column of the im2col matrix.
// A tap is a position in the filter, p * K + q.
struct Window {
  const real* corner;
  int top, left;

  Window() = default;
  __device__ Window(const real* x, unsigned column, int B) {
    column = min(column, unsigned(B) * PIXELS - 1);  // columns past the end repeat the last
    top = column % PIXELS / W_OUT * STRIDE - PAD;
    left = column % W_OUT * STRIDE - PAD;
    corner = x + size_t(column / PIXELS) * (C * H * W) + (top * W + left);
  }

  __device__ bool has(int tap) const {
    return PAD == 0 || (unsigned(top + tap / K) < H && unsigned(left + tap % K) < W);
  }

  __device__ const real* at(int tap, int c) const { return corner + (tap / K * W + tap % K) + c * (H * W); }
};
