// The gather of an implicit GEMM: DEPTH rows of the im2col matrix go from x straight to shared memory.
// Include it after window.cuh and a GEMM's main loop, which defines Stage.
//
// LANES neighbouring threads take neighbouring columns, which are mostly neighbouring pixels, so their reads
// coalesce. The block's other threads take further rows.
#pragma once

using Windows = Window[BLOCK_COLS / LANES];

// A thread gathers the same few columns in every step, so it works out their windows once.
__device__ inline void find_windows(Windows& windows, const real* x, int B) {
#pragma unroll
  for (int j = 0; j < BLOCK_COLS / LANES; ++j)
    windows[j] = Window(x, first_column() + j * LANES + threadIdx.x % LANES, B);
}

// Starts the copies of one step. Padding, and rows past the end of the matrix, become zeros.
__device__ inline void gather_windows(Stage& stage, const Windows& windows, int step) {
  constexpr int rows = DEPTH / (THREADS / LANES);
  const unsigned top = threadIdx.x / LANES * rows, first_k = step * DEPTH + top;
#pragma unroll
  for (int i = 0; i < rows; ++i) {
    // Where a thread's rows cannot straddle two taps, one test of the image's edge serves them all.
    const unsigned k = C % rows ? first_k + i : first_k;
    const int tap = k / C, c = k % C, further = C % rows ? 0 : i * (H * W);
#pragma unroll
    for (int j = 0; j < BLOCK_COLS / LANES; ++j)
      copy_async<sizeof(real)>(&stage.right[top + i][j * LANES + threadIdx.x % LANES],
                               windows[j].at(tap, c) + further,
                               (TERMS % DEPTH == 0 || k < TERMS) && windows[j].has(tap));
  }
}
