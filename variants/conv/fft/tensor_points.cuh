// A step of complex_product.cuh on tensor cores. A thread has the same squares of 4 x 4 sums as without them. Images
// are the rows of mma.cuh's product and output channels its columns, in such an order that fragments are vectors.
#pragma once
#include "mma.cuh"

__device__ inline real as_factor(real value) { return round_to_tf32(value); }

// A warp reads four neighbouring channels at once. This puts them in different banks.
__device__ inline unsigned swizzled(int c, unsigned across) { return across ^ c % 4 * 8; }

__device__ inline void multiply(Sums& sums, const Step& step) {
  const int member = lane_member(), from_own_square = 2 * lane_group() - 4 * member;
#pragma unroll
  for (int first = 0; first < DEPTH; first += 8) {
    Vector<4> images[TILE_COLS / 4][2];
    Vector<2> filters[TILE_ROWS / 4][2];
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      const int c = first + 4 * k + member;
#pragma unroll
      for (int j = 0; j < TILE_COLS; j += 4) images[j / 4][k] = load<4>(&step.spectra[c][swizzled(member, column_of(j))]);
#pragma unroll
      for (int i = 0; i < TILE_ROWS; i += 4) filters[i / 4][k] = load<2>(&step.filters[c][swizzled(member, row_of(i) + from_own_square)]);
    }
#pragma unroll
    for (int n = 0; n < TILE_ROWS / 2; ++n)
#pragma unroll
      for (int j = 0; j < TILE_COLS; j += 2) {
        const int i = n / 2 * 4 + n % 2;
        const auto &x = images[j / 4];
        float sum[] = {sums[i][j + 1], sums[i + 2][j + 1], sums[i][j], sums[i + 2][j]};  // see `swapped`
        mma_16x8x8(sum, {x[0].at[j % 4], x[0].at[j % 4 + 1], x[1].at[j % 4], x[1].at[j % 4 + 1]},
                   {filters[n / 2][0].at[n % 2], filters[n / 2][1].at[n % 2]});
        sums[i][j + 1] = sum[0], sums[i + 2][j + 1] = sum[1], sums[i][j] = sum[2], sums[i + 2][j] = sum[3];
      }
  }
}
