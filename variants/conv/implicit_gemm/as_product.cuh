// A convolution as a GEMM. Rows are output channels, columns are the output pixels of all images,
// and k runs over the filter's taps with the input channel changing fastest.
#pragma once
#include "tile_product.cuh"

constexpr int PIXELS = H_OUT * W_OUT, TERMS = C * K * K;

// From [M, C, K, K] to [K, K, C, M], padded with zeros to whole tiles.
__global__ void pack(real* packed, const real* w) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, m = i % M_PADDED, k = i / M_PADDED;
  if (k < STEPS * DEPTH) packed[i] = m < M && k < TERMS ? w[(m * C + k % C) * K * K + k / C] : 0;
}

// The tile of this block. Rows change fastest, so blocks that need the same pixels run together.
__device__ inline int first_row() { return blockIdx.x % (M_PADDED / BLOCK_ROWS) * BLOCK_ROWS; }
__device__ inline unsigned first_column() { return blockIdx.x / (M_PADDED / BLOCK_ROWS) * BLOCK_COLS; }

__device__ inline void fetch_weights(Stage& stage, const real* packed, int step) {
  copy_rows<BLOCK_ROWS>(stage.left, packed + (step * DEPTH * M_PADDED + first_row()), M_PADDED);
}

#include "window.cuh"

// Calls `write(element of y, output channel, value)` for each of the thread's outputs that exists.
template <class Write>
__device__ inline void for_each_output(real* y, int B, const real (&sum)[TILE_ROWS][TILE_COLS], Write write) {
#pragma unroll
  for (int j = 0; j < TILE_COLS; ++j) {
    const unsigned column = first_column() + column_of(j);
    const int first_m = first_row() + row_of(0);
    real* output = y + size_t(column / PIXELS) * (M * PIXELS) + (first_m * PIXELS + column % PIXELS);
#pragma unroll
    for (int i = 0; i < TILE_ROWS; ++i) {
      const int below = i / 4 * 4 * THREADS_DOWN + i % 4;
      if (column < unsigned(B) * PIXELS && (M == M_PADDED || first_m + below < M))
        write(output[below * PIXELS], first_m + below, sum[i][j]);
    }
  }
}
