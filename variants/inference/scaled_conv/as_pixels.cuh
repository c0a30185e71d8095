// Where the operands lie: as a dense layer's, with a row of x for each pixel.
#pragma once

__device__ inline float weight_of(const real* w, int output, int input, int) { return float(w[size_t(output) * X_CHANNELS + input]); }

struct Window {
  int row;

  __device__ Window(int pixel) : row(pixel) {}
};
