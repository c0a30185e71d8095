// One tap of a tile's windows, by TMA: a copy for each place in a pooling window.
#pragma once
#include "as_pixels.cuh"
#include "hopper/tma.cuh"

__device__ inline void copy_tap(void* to, const TensorMap& map, Window first, int tap, int channel, Barrier& barrier) {
#pragma unroll
  for (int phase = 0; phase < PHASES; ++phase)
    copy_im2col(static_cast<char*>(to) + phase * (BLOCK_PIXELS / PHASES * DEPTH), map, first.image, first.top, first.left,
                channel, tap / K + phase / POOL * STRIDE, tap % K + phase % POOL * STRIDE, barrier);
}
