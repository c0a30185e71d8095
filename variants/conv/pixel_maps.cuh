// One tap of a tile's windows, by TMA. TMA does the stride and the padding.
#pragma once
#include "as_pixels.cuh"
#include "hopper/tma.cuh"

__device__ inline void copy_tap(void* to, const TensorMap& map, Window first, int tap, int channel, Barrier& barrier) {
  copy_im2col(to, map, first.image, first.top, first.left, channel, Window::down(tap), Window::right(tap), barrier);
}
