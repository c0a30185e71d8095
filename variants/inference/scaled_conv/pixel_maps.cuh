// A tile of x, by TMA.
#pragma once
#include "as_pixels.cuh"
#include "hopper/tma.cuh"

__device__ inline void copy_tap(void* to, const TensorMap& map, Window first, int, int channel, Barrier& barrier) {
  copy_tile(to, map, first.row, channel, barrier);
}
