// Split-K: each block leaves a partial sum, and a second kernel adds them.
#pragma once
#include "tile_product.cuh"

// `corner` is the block's place in a matrix whose edges are padded.
__device__ inline void write_partial(real* corner, size_t pitch, const real (&sum)[TILE_ROWS][TILE_COLS]) {
#pragma unroll
  for (int i = 0; i < TILE_ROWS; ++i)
#pragma unroll
    for (int j = 0; j < TILE_COLS; j += 4)
      store<4>(corner + row_of(i) * pitch + column_of(j), {sum[i][j], sum[i][j + 1], sum[i][j + 2], sum[i][j + 3]});
}

// Adds COUNT values, `pitch` apart, as a tree: all loads are independent, and the order is fixed.
template <int COUNT>
__device__ inline real tree_sum(const real* first, size_t pitch) {
  if constexpr (COUNT == 1)
    return *first;
  else
    return tree_sum<COUNT / 2>(first, pitch) + tree_sum<COUNT - COUNT / 2>(first + COUNT / 2 * pitch, pitch);
}
