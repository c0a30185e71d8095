// Where a dense layer's operands lie. Each row of x counts as a pixel, under a filter of one tap.
#pragma once

__device__ inline size_t weight_index(int output, int input, int) { return size_t(input) * Y_CHANNELS + output; }

template <class Value>
__device__ inline float weight_of(const Value* w, int output, int input, int tap) { return float(w[weight_index(output, input, tap)]); }

struct Window {
  int row;

  Window() = default;
  __device__ Window(int pixel) : row(pixel) {}

  __device__ bool has(int) const { return true; }
  __device__ int pixel_of_x(int) const { return row; }
};
