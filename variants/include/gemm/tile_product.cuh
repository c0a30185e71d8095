// The main loop of a pipelined GEMM: sum[i][j] += left[k][i] * right[k][j].
//
// A block owns BLOCK_ROWS x BLOCK_COLS outputs, and a thread TILE_ROWS x TILE_COLS of them, in registers. The block
// walks along k in steps of DEPTH. Shared memory is a ring of STAGES steps, so copies overlap the arithmetic:
//
//   copy       0  1  2  3  4  5
//   multiply         0  1  2  3  4  5        with STAGES = 3, and one barrier for each step
#pragma once
#include "async_copy.cuh"
#include "common.cuh"

constexpr int THREADS_ACROSS = BLOCK_COLS / TILE_COLS, THREADS_DOWN = BLOCK_ROWS / TILE_ROWS;

struct alignas(16) Stage {
  real left[DEPTH][BLOCK_ROWS + 4];  // 4 more, so that copies that transpose have no bank conflicts
  real right[DEPTH][BLOCK_COLS];
};

#ifdef ON_TENSOR_CORES  // whose fragments number a warp's lanes the other way round
enum { LANES_APART_DOWN = 1, LANES_APART_ACROSS = 4 };
#else
enum { LANES_APART_DOWN = 8, LANES_APART_ACROSS = 1 };
#endif

// A thread's outputs are squares of 4 x 4, spread over the block's tile so that its neighbours
// read the next 16 bytes. A warp is 4 threads down and 8 across, the fewest distinct reads.
__device__ inline int row_of(int i) {
  return 4 * (i / 4 * THREADS_DOWN + threadIdx.x / (4 * THREADS_ACROSS) * 4 + threadIdx.x / LANES_APART_DOWN % 4) + i % 4;
}

__device__ inline int column_of(int j) {
  return 4 * (j / 4 * THREADS_ACROSS + threadIdx.x / 32 % (THREADS_ACROSS / 8) * 8 + threadIdx.x / LANES_APART_ACROSS % 8) + j % 4;
}

// Starts to copy DEPTH rows of WIDTH values from a matrix whose edges are padded.
template <int WIDTH, int PITCH>
__device__ inline void copy_rows(real (&to)[DEPTH][PITCH], const real* from, size_t from_pitch) {
  constexpr int per_copy = 16 / sizeof(real), across = WIDTH / per_copy;
#pragma unroll
  for (int first = 0; first < DEPTH * across; first += THREADS) {
    const int i = first + threadIdx.x;
    const int k = THREADS % across ? i / across : first / across + threadIdx.x / across;
    const int j = (THREADS % across ? i : threadIdx.x) % across * per_copy;
    if (DEPTH * across % THREADS == 0 || i < DEPTH * across) copy_async<16>(&to[k][j], from + k * from_pitch + j);
  }
}

__device__ inline void multiply(real (&sum)[TILE_ROWS][TILE_COLS], const Stage& stage) {
#pragma unroll
  for (int k = 0; k < DEPTH; ++k) {
    Vector<4> left[TILE_ROWS / 4], right[TILE_COLS / 4];
#pragma unroll
    for (int i = 0; i < TILE_ROWS; i += 4) left[i / 4] = load<4>(&stage.left[k][row_of(i)]);
#pragma unroll
    for (int j = 0; j < TILE_COLS; j += 4) right[j / 4] = load<4>(&stage.right[k][column_of(j)]);
#pragma unroll
    for (int i = 0; i < TILE_ROWS; ++i)
#pragma unroll
      for (int j = 0; j < TILE_COLS; ++j) sum[i][j] += left[i / 4].at[i % 4] * right[j / 4].at[j % 4];
  }
}

// Adds up steps `first` to `last - 1`. `fetch(step, stage)` starts the copies for one step.
template <class Fetch>
__device__ inline void tile_product(real (&sum)[TILE_ROWS][TILE_COLS], int first, int last, Fetch fetch) {
  extern __shared__ Stage stages[];
#pragma unroll
  for (int ahead = 0; ahead < STAGES - 1; ++ahead) {
    if (first + ahead < last) fetch(first + ahead, stages[ahead]);
    commit_copies();
  }
  int full = 0, empty = STAGES - 1;
#pragma unroll 1
  for (int step = first; step < last; ++step) {
    wait_for_copies<STAGES - 2>();
    __syncthreads();  // this step has arrived, and everyone has finished the last one
    if (step + STAGES - 1 < last) fetch(step + STAGES - 1, stages[empty]);
    commit_copies();
    multiply(sum, stages[full]);
    empty = full;
    full = full == STAGES - 1 ? 0 : full + 1;
  }
}
