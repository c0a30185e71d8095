// Where the elements of x and dy lie, in either layout.
#pragma once
#include "as_floats.cuh"

template <class Index>
__device__ inline Index in_x(Index b, Index c, Index row, Index column) {
  return NHWC ? ((b * H + row) * W + column) * C + c : ((b * C + c) * H + row) * W + column;
}

template <class Index>
__device__ inline Index in_dy(Index b, Index m, Index row, Index column) {
  return NHWC ? ((b * H_OUT + row) * W_OUT + column) * M + m : ((b * M + m) * H_OUT + row) * W_OUT + column;
}
