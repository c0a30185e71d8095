// Which outputs a block computes: a tile of one output channel of one image.
#pragma once
#include "common.cuh"

struct Tile {
  int b, m;           // the image and the output channel
  int top, left;      // the tile's first output
  int h_out, w_out;   // the size of the whole output channel

  // blockIdx.x counts tiles and then channels; y and z count images, since each stops at 65,535.
  __device__ Tile(int rows, int columns, int H, int W, int filter_size) {
    h_out = (H + 2 * PAD - filter_size) / STRIDE + 1;
    w_out = (W + 2 * PAD - filter_size) / STRIDE + 1;
    const unsigned across = (w_out + columns - 1) / columns, down = (h_out + rows - 1) / rows;
    left = blockIdx.x % across * columns;
    top = blockIdx.x / across % down * rows;
    m = blockIdx.x / across / down;
    b = blockIdx.z * gridDim.y + blockIdx.y;
  }

  __device__ bool has(int row, int column) const { return row < h_out && column < w_out; }

  __device__ size_t index(int M, int row, int column) const {
    return ((size_t(b) * M + m) * h_out + row) * w_out + column;
  }
};

// A pixel of one channel, with zeros all around the image.
__device__ inline real pixel(const real* channel, int H, int W, int row, int column) {
  return unsigned(row) < unsigned(H) && unsigned(column) < unsigned(W) ? channel[size_t(row) * W + column] : 0;
}
