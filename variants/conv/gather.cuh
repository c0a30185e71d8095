// The implicit product: im2col's matrix is never written, but gathered from x a step at a time.
#pragma once
#include "as_product.cuh"

// Adds steps `first` to `last - 1` of the block's tile. A thread gathers the same few columns in
// every step, so it works out their windows once.
__device__ inline void implicit_product(real (&sum)[TILE_ROWS][TILE_COLS], const real* x, const real* packed,
                                        int B, int first, int last) {
  Window windows[BLOCK_COLS / LANES];
#pragma unroll
  for (int j = 0; j < BLOCK_COLS / LANES; ++j)
    windows[j] = Window(x, first_column() + j * LANES + threadIdx.x % LANES, B);

  tile_product(sum, first, last, [&](int step, Stage& stage) {
    fetch_weights(stage, packed, step);
    constexpr int rows = DEPTH / (THREADS / LANES);
    const unsigned first_row = threadIdx.x / LANES * rows, first_k = step * DEPTH + first_row;
#pragma unroll
    for (int i = 0; i < rows; ++i) {
      // Where a thread's rows cannot straddle two taps, one test of the image's edge serves them all.
      const unsigned k = C % rows ? first_k + i : first_k;
      const int tap = k / C, c = k % C, further = C % rows ? 0 : i * (H * W);
#pragma unroll
      for (int j = 0; j < BLOCK_COLS / LANES; ++j)
        copy_async<sizeof(real)>(&stage.right[first_row + i][j * LANES + threadIdx.x % LANES],
                                 windows[j].at(tap, c) + further,
                                 (TERMS % DEPTH == 0 || k < TERMS) && windows[j].has(tap));
    }
  });
}
