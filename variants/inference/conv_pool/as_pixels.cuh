// Where the operands lie. A tile has the first pixel of each of its pooling windows, then the second of each, and so on.
#pragma once

__device__ inline float weight_of(const real* w, int output, int input, int tap) {
  return float(w[(size_t(output) * X_CHANNELS + input) * TAPS + tap]);
}

// The part of x under one pooled pixel.
struct Window {
  int image, top, left;

  __device__ Window(unsigned pixel)
      : image(pixel / PHASES / (H_POOLED * W_POOLED)),
        top(pixel / PHASES / W_POOLED % H_POOLED * (POOL * STRIDE) - PAD),
        left(pixel / PHASES % W_POOLED * (POOL * STRIDE) - PAD) {}
};
