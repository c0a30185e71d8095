// The middle kernel of `winograd` and `fft`. At each point, the sum over channels is a GEMM:
//
//   products[point][m][column] = sum over c of filters[point][c][m] * inputs[point][c][column]
//
// Padding channels hold zeros. The products of padding columns are never used.
#pragma once
#include "dependent_launch.cuh"
#include "split_sum.cuh"

// Adds what write_partial left at `corner` to the sums. A thread reads only what it wrote itself.
__device__ inline void add_partial(real (&sum)[TILE_ROWS][TILE_COLS], const real* corner) {
#pragma unroll
  for (int i = 0; i < TILE_ROWS; ++i)
#pragma unroll
    for (int j = 0; j < TILE_COLS; j += 4) {
      const Vector<4> earlier = load<4>(corner + size_t(row_of(i)) * COLUMNS + column_of(j));
#pragma unroll
      for (int k = 0; k < 4; ++k) sum[i][j + k] += earlier.at[k];
    }
}

// One GEMM for each point. Rows change fastest, so blocks that need the same inputs run together.
// No registers are left for a second set of sums, so the total of the pieces so far waits in `products`.
__global__ void __launch_bounds__(THREADS, RESIDENT)
multiply_points(real* __restrict__ products, const real* __restrict__ filters, const real* __restrict__ inputs) {
  await_previous_kernel(filters);
  constexpr int blocks_down = M_PADDED / BLOCK_ROWS;
  const int p = blockIdx.y;
  const int first_m = blockIdx.x % blocks_down * BLOCK_ROWS, column = blockIdx.x / blocks_down * BLOCK_COLS;
  real* corner = products + ((p * M_PADDED + first_m) * COLUMNS + column);
#pragma unroll 1
  for (int piece = 0; piece < PIECES; ++piece) {
    if (piece > 0) __syncthreads();  // everyone has finished with the last piece's stages
    real sum[TILE_ROWS][TILE_COLS] = {};
    tile_product(sum, piece * STEPS / PIECES, (piece + 1) * STEPS / PIECES, [&](int step, Stage& stage) {
      const int row = p * C_PADDED + step * DEPTH;
      copy_rows<BLOCK_ROWS>(stage.left, filters + (row * M_PADDED + first_m), M_PADDED);
      copy_rows<BLOCK_COLS>(stage.right, inputs + (row * COLUMNS + column), COLUMNS);
    });
    if (piece > 0) add_partial(sum, corner);
    write_partial(corner, COLUMNS, sum);
  }
}
