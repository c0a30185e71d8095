// Where a convolution's operands lie. Its pixels are those of y, counted through all images.
#pragma once

__device__ inline size_t weight_index(int output, int input, int tap) {
  return (size_t(output) * X_CHANNELS + input) * TAPS + tap;
}

template <class Value>
__device__ inline float weight_of(const Value* w, int output, int input, int tap) { return float(w[weight_index(output, input, tap)]); }

// The part of x under one pixel of y. Its corner may be in the padding.
struct Window {
  int image, top, left;

  Window() = default;
  __device__ Window(unsigned pixel)
      : image(pixel / (H_OUT * W_OUT)), top(pixel / W_OUT % H_OUT * STRIDE_H - PAD_H), left(pixel % W_OUT * STRIDE_W - PAD_W) {}

  static __device__ int down(unsigned tap) { return tap / K_W * DILATION_H; }
  static __device__ int right(unsigned tap) { return tap % K_W * DILATION_W; }

  __device__ bool has(int tap) const { return unsigned(top + down(tap)) < H && unsigned(left + right(tap)) < W; }
  __device__ int pixel_of_x(int tap) const { return (image * H + top) * W + left + (down(tap) * W + right(tap)); }
};
