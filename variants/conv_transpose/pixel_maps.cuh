// One tap of a tile's windows, by TMA.
#pragma once
#include "as_pixels.cuh"
#include "hopper/tma.cuh"

__device__ inline void copy_tap(void* to, const TensorMap& map, Window first, int tap, int channel, Barrier& barrier) {
  const Phase phase(blockIdx.x % CHANNEL_TILES * BLOCK_CHANNELS);
  copy_im2col(to, map, first.image, TOP + first.row, LEFT + first.column, channel, tap / TAPS_W + phase.shift_down(),
              tap % TAPS_W + phase.shift_right(), barrier);
}
