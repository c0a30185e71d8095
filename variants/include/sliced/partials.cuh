// The slices' sums, handed over in shared memory as quads: four pixels of a channel if PIXEL_QUADS, and otherwise four
// channels of a pixel.
#pragma once
#include "stage.cuh"

constexpr int ROWS = PIXEL_QUADS ? BLOCK_CHANNELS : BLOCK_PIXELS;
constexpr int ROW_QUADS = (PIXEL_QUADS ? BLOCK_PIXELS : BLOCK_CHANNELS) / 4;

// Neighbours in a quad are swapped. A 16-byte access fixes which of the two register banks each value is in, and the
// swap puts a sum in the other bank than the operand that is read with it.
struct Partials {
  Quad at[SLICES][ROWS][ROW_QUADS + 1];  // 1 more, against bank conflicts

  __device__ void store(const ThreadTile& tile) {
#pragma unroll
    for (int i = 0; i < TILE_PIXELS; i += PIXEL_QUADS ? 4 : 1)
#pragma unroll
      for (int j = 0; j < TILE_CHANNELS; j += PIXEL_QUADS ? 1 : 4) {
        Quad quad;
#pragma unroll
        for (int v = 0; v < 4; ++v) quad.at[v ^ 1] = PIXEL_QUADS ? tile.sums[i + v][j] : tile.sums[i][j + v];
        const int pixel = tile.pixel(i), channel = tile.channel(j);
        at[tile.slice][PIXEL_QUADS ? channel : pixel][(PIXEL_QUADS ? pixel : channel) / 4] = quad;
      }
  }

  __device__ float& one(int slice, int row, int column) { return at[slice][row][column / 4].at[column % 4 ^ 1]; }

  // The quad that starts at this column, added over all slices.
  __device__ Quad total(unsigned row, unsigned column) const {
    Quad sum = at[0][row][column / 4];
#pragma unroll
    for (int slice = 1; slice < SLICES; ++slice) sum += at[slice][row][column / 4];
    return {sum.at[1], sum.at[0], sum.at[3], sum.at[2]};
  }
};
