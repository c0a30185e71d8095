// Stores a thread's sums, WRITE at a time. The tile begins at y[b][first_m][row][column].
__device__ inline void write_tile(real* y, size_t b, int first_m, int row, int column, const Sums& sum) {
  real* corner = y + b * (M * H_OUT * W_OUT) + ((first_m * H_OUT + row) * W_OUT + column);
#pragma unroll
  for (int m = 0; m < TILE_M; ++m)
#pragma unroll
    for (int r = 0; r < TILE_H; ++r)
#pragma unroll
      for (int s = 0; s < TILE_W; s += WRITE) {
        Vector<WRITE> outputs;
#pragma unroll
        for (int j = 0; j < WRITE; ++j) outputs.at[j] = activate(sum[m][r][s + j]);
        // Each test vanishes where the tile divides the shape.
        if ((M % TILE_M == 0 || first_m + m < M) && (H_OUT % TILE_H == 0 || row + r < H_OUT) &&
            (W_OUT % TILE_W == 0 || column + s < W_OUT))
          store(corner + (m * H_OUT + r) * W_OUT + s, outputs);
      }
}
