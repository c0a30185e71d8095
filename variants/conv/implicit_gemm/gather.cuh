// The main loop of implicit.cu over a range of steps, for kernels that split k between blocks.
#pragma once
#include "as_product.cuh"
#include "window_gather.cuh"

// Adds steps `first` to `last - 1` of the block's tile.
__device__ inline void implicit_product(real (&sum)[TILE_ROWS][TILE_COLS], const real* x, const real* packed,
                                        int B, int first, int last) {
  Windows windows;
  find_windows(windows, x, B);
  tile_product(sum, first, last, [&](int step, Stage& stage) {
    fetch_weights(stage, packed, step);
    gather_windows(stage, windows, step);
  });
}
