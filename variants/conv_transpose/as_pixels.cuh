// Where a transposed convolution's operands lie. A pixel stands for a cell of STRIDE_H x STRIDE_W outputs, and each
// place in the cell, a phase, has M channels of its own.
#pragma once

struct Phase {
  int down, right;

  __device__ Phase(unsigned channel) : down(channel / M / STRIDE_W), right(channel / M % STRIDE_W) {}

  // The padding makes the windows of the later phases start one pixel further on.
  __device__ int shift_down() const { return (down + PAD_H % STRIDE_H) / STRIDE_H; }
  __device__ int shift_right() const { return (right + PAD_W % STRIDE_W) / STRIDE_W; }
};

// A phase has every STRIDE-th tap of the filter, in reverse. The stride need not divide the filter, so some have fewer.
__device__ inline float weight_of(const real* w, int output, int input, int tap) {
  const Phase phase(output);
  const int p = (phase.down + PAD_H) % STRIDE_H + (TAPS_H - 1 - tap / TAPS_W) * STRIDE_H;
  const int q = (phase.right + PAD_W) % STRIDE_W + (TAPS_W - 1 - tap % TAPS_W) * STRIDE_W;
  return p < K_H && q < K_W ? float(w[((size_t(input) * M + output % M) * K_H + p) * K_W + q]) : 0;
}

struct Window {
  int image, row, column;  // of the cell

  __device__ Window(unsigned pixel) : image(pixel / (ROWS * COLUMNS)), row(pixel / COLUMNS % ROWS), column(pixel % COLUMNS) {}
};
