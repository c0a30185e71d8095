// Stands in for write_tile.cuh: stores the maximum of each POOL x POOL square of a thread's sums.
__device__ inline void write_tile(real* y, size_t b, int first_m, int row, int column, const Sums& sum) {
  real* corner = y + b * (M * H_POOLED * W_POOLED) +
                 ((first_m * H_POOLED + row / POOL) * W_POOLED + column / POOL);
  // Each test vanishes where the tile divides the shape.
  auto exists = [&](int r, int s) {
    return (H_OUT % TILE_H == 0 || row + r < H_OUT) && (W_OUT % TILE_W == 0 || column + s < W_OUT);
  };
#pragma unroll
  for (int m = 0; m < TILE_M; ++m)
#pragma unroll
    for (int r = 0; r < TILE_H; r += POOL)
#pragma unroll
      for (int s = 0; s < TILE_W; s += POOL) {
        real largest = sum[m][r][s];
#pragma unroll
        for (int i = 1; i < POOL * POOL; ++i)
          if (exists(r + i / POOL, s + i % POOL)) largest = max(largest, sum[m][r + i / POOL][s + i % POOL]);
        // ReLU keeps the order of its inputs, so it can wait until one value in POOL * POOL is left.
        if ((M % TILE_M == 0 || first_m + m < M) && exists(r, s))
          corner[(m * H_POOLED + r / POOL) * W_POOLED + s / POOL] = activate(largest);
      }
}
