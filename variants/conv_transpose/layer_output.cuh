// Sends a cell's phase to its pixel of y.
#pragma once
#include "warp_sums.cuh"

struct LayerOutput {
  static constexpr bool HAS_PLANES = false;  // a phase's neighbouring cells are not neighbours in y
  real* y;
  const real *bias, *residual;
  int cells;

  __device__ auto in_y() const {
    const int pixels = cells / (ROWS * COLUMNS) * (H_OUT * W_OUT);
    return Output<real, M, Y_PLANE, BIAS, RESIDUAL, ACTIVATION, Y_GAP>{y, bias, residual, pixels};
  }

  // An output that does not exist gets a pixel past the last.
  __device__ int pixel_of(unsigned cell, int channel) const {
    const Phase phase(channel);
    const unsigned row = cell / COLUMNS * STRIDE_H + phase.down, column = cell % COLUMNS * STRIDE_W + phase.right;
    const unsigned image = row / (ROWS * STRIDE_H), row_of_image = row % (ROWS * STRIDE_H);
    const bool exists = (Y_CHANNELS % BLOCK_CHANNELS == 0 || channel < Y_CHANNELS) &&
                        (H_OUT % STRIDE_H == 0 || row_of_image < H_OUT) && (W_OUT % STRIDE_W == 0 || column < W_OUT);
    return !exists ? in_y().pixels : (H_OUT % STRIDE_H ? image * H_OUT + row_of_image : row) * W_OUT + column;
  }

  template <int Count>
  __device__ Aligned<float, Count> addends(int cell, int channel) const {
    return in_y().template addends<Count>(pixel_of(cell, channel), unsigned(channel) % M);
  }

  template <int Count>
  __device__ void store(int cell, int channel, const Aligned<float, Count>& sum) const {
    in_y().store(pixel_of(cell, channel), unsigned(channel) % M, sum);
  }
};
