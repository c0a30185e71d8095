// A pipelined GEMM on tensor cores: sum[row][column] += weights[row][k] * right[k][column].
//
// A block owns BLOCK_ROWS x BLOCK_COLS outputs, and each of its warps DOWN x ACROSS tiles of 16 x 8. A step of
// DEPTH along k is SLICES slices of 8 words. mma.cuh shows which values of a tile each lane holds.
#pragma once
#include "async_copy.cuh"
#include "common.cuh"
#include "operands.cuh"

constexpr int DOWN = WARP_ROWS / 16, ACROSS = WARP_COLS / 8, SLICES = DEPTH / (8 * IN_WORD);

using Sums = float[DOWN][ACROSS][4];

// One step's weights for one block, in the order of their use: a lane's fragment is one read of 16 bytes,
// next to its neighbour's.
struct Weights {
  Left fragment[SLICES][BLOCK_ROWS / 16][OPERAND_PARTS][32];
};

struct Stage {
  Weights left;
  float right[DEPTH][BLOCK_COLS + 8];  // a warp reads 4 rows of 8 at once; 8 more put each row in its own banks
};

// Where a word holds two terms, they are 8 apart: any order will do, if both operands agree on it.
__device__ inline int term_of(int slice, int word, int i) { return (slice * IN_WORD + i) * 8 + word; }

// Fills Weights[BLOCKS_DOWN][STEPS] from `weight(row, k)`. A thread places one word.
template <class Weight>
__device__ inline void pack_weights(float* packed, Weight weight) {
  constexpr int rows = BLOCKS_DOWN * BLOCK_ROWS;
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = index % rows, word = index / rows % 8, slice = index / rows / 8;
  if (slice >= STEPS * SLICES) return;
  const int lane = row % 8 * 4 + word % 4, held = row % 16 / 8 + word / 4 * 2;
  Weights& weights = reinterpret_cast<Weights*>(packed)[row / BLOCK_ROWS * STEPS + slice / SLICES];
  for (int part = 0; part < OPERAND_PARTS; ++part)
    weights.fragment[slice % SLICES][row % BLOCK_ROWS / 16][part][lane].at[held] =
        word_of(part, [&](int i) { return weight(row, term_of(slice, word, i)); });
}

// The block's place in the GEMM, and the warp's place in the block.
__device__ inline int first_row() { return blockIdx.x % BLOCKS_DOWN * BLOCK_ROWS; }
__device__ inline unsigned first_column() { return blockIdx.x / BLOCKS_DOWN * BLOCK_COLS; }
__device__ inline int warp_row() { return threadIdx.x / 32 / (BLOCK_COLS / WARP_COLS) * WARP_ROWS; }
__device__ inline int warp_column() { return threadIdx.x / 32 % (BLOCK_COLS / WARP_COLS) * WARP_COLS; }

// The weights are packed just as shared memory holds them, so this is a plain copy.
__device__ inline void fetch_weights(Stage& stage, const float* packed, int step) {
  constexpr int count = sizeof(Weights) / sizeof(float);
  const float* from = packed + size_t(first_row() / BLOCK_ROWS * STEPS + step) * count;
#pragma unroll
  for (int first = 0; first < count; first += 4 * THREADS) {
    const int i = first + 4 * threadIdx.x;
    if (count % (4 * THREADS) == 0 || i < count) copy_async<16>(reinterpret_cast<float*>(&stage.left) + i, from + i);
  }
}

// Adds one slice to each of the warp's tiles. The weights were rounded when they were packed; the rest is here.
__device__ inline void multiply(Sums& sums, const Stage& stage, int slice) {
  Left left[DOWN][OPERAND_PARTS];
  Right right[ACROSS][OPERAND_PARTS];
#pragma unroll
  for (int part = 0; part < OPERAND_PARTS; ++part) {
#pragma unroll
    for (int i = 0; i < DOWN; ++i)
      left[i][part] = stage.left.fragment[slice][warp_row() / 16 + i][part][threadIdx.x % 32];
#pragma unroll
    for (int j = 0; j < 2 * ACROSS; ++j) {
      const int word = lane_member() + j % 2 * 4, column = warp_column() + j / 2 * 8 + lane_group();
      right[j / 2][part].at[j % 2] = word_of(part, [&](int i) { return stage.right[term_of(slice, word, i)][column]; });
    }
  }
  for_each_product([&](int left_part, int right_part) {
#pragma unroll
    for (int i = 0; i < DOWN; ++i)
#pragma unroll
      for (int j = 0; j < ACROSS; ++j) mma(sums[i][j], left[i][left_part], right[j][right_part]);
  });
}

// Tensor cores round their sums towards zero, so over thousands of terms the errors pile up on one side. In tf32x3
// that would show. There they get one step at a time, and ordinary additions, which round to nearest, keep the total.
__device__ inline void add_step(Sums& sums, const Stage& stage) {
  Sums step = {};
#pragma unroll
  for (int slice = 0; slice < SLICES; ++slice) multiply(OPERAND_PARTS == 2 ? step : sums, stage, slice);
  if constexpr (OPERAND_PARTS == 2) {
#pragma unroll
    for (int i = 0; i < DOWN * ACROSS * 4; ++i)
      sums[i / 4 / ACROSS][i / 4 % ACROSS][i % 4] += step[i / 4 / ACROSS][i / 4 % ACROSS][i % 4];
  }
}

// Works out the block's tile. `fetch_right(step, stage)` starts the copies of one step, STAGES - 1 steps ahead of
// its use, and `write(row, column, sum)` gets each of the thread's outputs.
template <class Fetch, class Write>
__device__ inline void mma_gemm(const float* packed, Fetch fetch_right, Write write) {
  extern __shared__ Stage stages[];
  const auto fetch = [&](int step) {
    if (step < STEPS) {
      fetch_weights(stages[step % STAGES], packed, step);
      fetch_right(step, stages[step % STAGES]);
    }
    commit_copies();  // even an empty group, so that the wait below always counts the same
  };
#pragma unroll
  for (int step = 0; step < STAGES - 1; ++step) fetch(step);
  Sums sums = {};
#pragma unroll 1
  for (int step = 0; step < STEPS; ++step) {
    wait_for_copies<STAGES - 2>();
    __syncthreads();  // this step has arrived, and everyone has finished the last one
    fetch(step + STAGES - 1);
    add_step(sums, stages[step % STAGES]);
  }
#pragma unroll
  for (int j = 0; j < 2 * ACROSS; ++j)  // of each tile, a lane holds two neighbouring columns
#pragma unroll
    for (int i = 0; i < 2 * DOWN; ++i)  // and two rows, 8 apart
      write(first_row() + warp_row() + lane_group() + 8 * i,
            first_column() + warp_column() + j / 2 * 8 + 2 * lane_member() + j % 2,
            sums[i / 2][j / 2][i % 2 * 2 + j % 2]);
}
