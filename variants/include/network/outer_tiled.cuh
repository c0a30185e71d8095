// A dense layer's gradient as a tiled GEMM whose sum runs over the batch. Both x and dy already have
// the batch as their rows, so neither is transposed. The bias is one more row of weights, whose input is 1.
#pragma once
#include "tile_product.cuh"

// Starts to copy rows `first` onwards of a B x LENGTH matrix, from column `left`. Beyond it come zeros.
template <int WIDTH, int LENGTH, int PITCH>
__device__ inline void copy_batch(real (&to)[DEPTH][PITCH], const real* from, int first, int left, bool add_ones) {
  constexpr int per_copy = 16 / sizeof(real), across = WIDTH / per_copy;
#pragma unroll
  for (int round = 0; round < (DEPTH * across + THREADS - 1) / THREADS; ++round) {
    const int i = round * THREADS + threadIdx.x, b = i / across, j = i % across * per_copy;
    if (b >= DEPTH) break;
    if (add_ones && left + j == LENGTH)
      store<per_copy>(&to[b][j], {1});
    else
      copy_async<16>(&to[b][j], from + size_t(first + b) * LENGTH + left + j, first + b < B && left + j < LENGTH);
  }
}

// `write_weights(i, sums)` and `write_biases(n, sums)` get four neighbours at a time.
template <class Weights, class Biases>
__device__ inline void outer_products(const real* dy, const real* x, Weights write_weights, Biases write_biases) {
  constexpr int blocks_across = (N + BLOCK_COLS - 1) / BLOCK_COLS;
  const int top = blockIdx.x / blocks_across * BLOCK_ROWS, left = blockIdx.x % blocks_across * BLOCK_COLS;
  real sum[TILE_ROWS][TILE_COLS] = {};
  tile_product(sum, 0, (B + DEPTH - 1) / DEPTH, [&](int step, Stage& stage) {
    copy_batch<BLOCK_ROWS, K>(stage.left, x, step * DEPTH, top, true);
    copy_batch<BLOCK_COLS, N>(stage.right, dy, step * DEPTH, left, false);
  });
#pragma unroll
  for (int i = 0; i < TILE_ROWS; ++i)
#pragma unroll
    for (int j = 0; j < TILE_COLS; j += 4) {
      const int k = top + row_of(i), n = left + column_of(j);
      const Vector<4> sums = {sum[i][j], sum[i][j + 1], sum[i][j + 2], sum[i][j + 3]};
      if (n < N && k < K) write_weights(k * N + n, sums);
      if (n < N && k == K) write_biases(n, sums);
    }
}
