// The implicit product, cut up for tensor cores. As in as_product.cuh, rows are maps, columns are the pixels of
// all images, and k runs over the filter's taps with the channel changing fastest.
//
// A block owns BLOCK_ROWS x BLOCK_COLS outputs, and each of its warps DOWN x ACROSS tiles of 16 x 8. A step of
// DEPTH along k is SLICES slices of 8. mma.cuh shows which values of a tile each lane holds.
#pragma once
#include "common.cuh"
#include "mma.cuh"

constexpr int PIXELS = H_OUT * W_OUT, TERMS = C * K * K;
constexpr int DOWN = WARP_ROWS / 16, ACROSS = WARP_COLS / 8, SLICES = DEPTH / 8;

using Sums = float[DOWN][ACROSS][4];

// The HIGH part of a float is the nearest tf32 number, and the LOW part is what that leaves over.
constexpr int HIGH = 0, LOW = 1;

__device__ inline float part_of(float value, int part) {
  return part == HIGH ? round_to_tf32(value) : value - round_to_tf32(value);
}

// One step's weights for one block, in the order of their use: a lane's fragment is one read of 16 bytes,
// next to its neighbour's.
struct Weights {
  Vector<4> fragment[SLICES][BLOCK_ROWS / 16][PARTS][32];
};

struct Stage {
  Weights left;
  float right[DEPTH][BLOCK_COLS + 8];  // a warp reads 4 rows of 8 at once; 8 more put each row in its own banks
};

// From [M, C, K, K] to Weights[M_PADDED / BLOCK_ROWS][STEPS], padded with zeros. A thread places one weight.
__global__ void pack(float* packed, const float* w) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, m = i % M_PADDED, k = i / M_PADDED;
  if (k >= STEPS * DEPTH) return;
  const float value = m < M && k < TERMS ? w[(m * C + k % C) * K * K + k / C] : 0;
  const int lane = m % 8 * 4 + k % 4, held = m % 16 / 8 + k % 8 / 4 * 2;
  Weights& weights = reinterpret_cast<Weights*>(packed)[m / BLOCK_ROWS * STEPS + k / DEPTH];
  for (int part = 0; part < PARTS; ++part)
    weights.fragment[k % DEPTH / 8][m % BLOCK_ROWS / 16][part][lane].at[held] = part_of(value, part);
}

// The block's place in the product, and the warp's place in the block.
__device__ inline int first_map() { return blockIdx.x % (M_PADDED / BLOCK_ROWS) * BLOCK_ROWS; }
__device__ inline unsigned first_column() { return blockIdx.x / (M_PADDED / BLOCK_ROWS) * BLOCK_COLS; }
__device__ inline int warp_row() { return threadIdx.x / 32 / (BLOCK_COLS / WARP_COLS) * WARP_ROWS; }
__device__ inline int warp_column() { return threadIdx.x / 32 % (BLOCK_COLS / WARP_COLS) * WARP_COLS; }

// A lane's share of one slice. The weights were split when they were packed; the pixels are split here.
struct Fragments {
  Vector<4> left[DOWN][PARTS];
  float right[ACROSS][PARTS][2];

  __device__ Fragments(const Stage& stage, int slice) {
    const int k = 8 * slice + lane_member(), column = warp_column() + lane_group();
#pragma unroll
    for (int part = 0; part < PARTS; ++part) {
#pragma unroll
      for (int i = 0; i < DOWN; ++i)
        left[i][part] = stage.left.fragment[slice][warp_row() / 16 + i][part][threadIdx.x % 32];
#pragma unroll
      for (int j = 0; j < ACROSS; ++j) {
        right[j][part][0] = part_of(stage.right[k][column + 8 * j], part);
        right[j][part][1] = part_of(stage.right[k + 4][column + 8 * j], part);
      }
    }
  }
};

// Adds one part of the weights times one part of the pixels to each of the warp's tiles.
__device__ inline void multiply(Sums& sums, const Fragments& from, int left_part, int right_part) {
#pragma unroll
  for (int i = 0; i < DOWN; ++i)
#pragma unroll
    for (int j = 0; j < ACROSS; ++j) mma_16x8x8(sums[i][j], from.left[i][left_part].at, from.right[j][right_part]);
}

__device__ inline void write_outputs(float* y, const float* bias, int B, const Sums& sums) {
  const int top_map = first_map() + warp_row() + lane_group();
#pragma unroll
  for (int j = 0; j < 2 * ACROSS; ++j) {  // of each tile, a lane holds two neighbouring columns
    const unsigned column = first_column() + warp_column() + j / 2 * 8 + 2 * lane_member() + j % 2;
    float* pixel = y + size_t(column / PIXELS) * (M * PIXELS) + column % PIXELS;
#pragma unroll
    for (int i = 0; i < 2 * DOWN; ++i) {  // and two rows, 8 apart
      const int m = top_map + 8 * i;
      if (column < unsigned(B) * PIXELS && (M == M_PADDED || m < M))
        pixel[m * PIXELS] = activate(sums[i / 2][j / 2][i % 2 * 2 + j % 2] + bias[m]);
    }
  }
}
