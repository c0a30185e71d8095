// A block's tile of a matrix product, for tensors of any dtype: sum[row][column] += left[row][k] * right[k][column].
//
// tile_product.cuh copies its operands as they are. Here they are converted on their way, so they pass through
// registers. The loads of the next step start before this one is multiplied, which hides their latency:
//
//   global memory --read--> registers --store--> shared memory, in two buffers --multiply--> sums
//      step + 1              step + 1                        step
#pragma once
#include "as_floats.cuh"

using Tile = Sum[TILE_ROWS][TILE_COLS];

// Where tensors are row-major, neighbouring threads take neighbouring columns or k. Otherwise they take rows.
template <bool ROW_MAJOR>
struct Product {
  static constexpr int DOWN = BLOCK_ROWS / TILE_ROWS, ACROSS = BLOCK_COLS / TILE_COLS;

  // A thread's outputs are squares of 4 x 4, spread over the block's tile.
  __device__ static int row_of(int i) {
    return 4 * (i / 4 * DOWN + (ROW_MAJOR ? threadIdx.x / ACROSS : threadIdx.x % DOWN)) + i % 4;
  }
  __device__ static int column_of(int j) {
    return 4 * (j / 4 * ACROSS + (ROW_MAJOR ? threadIdx.x % ACROSS : threadIdx.x / DOWN)) + j % 4;
  }

  struct alignas(16) Buffer {
    Sum left[DEPTH][BLOCK_ROWS + 4], right[DEPTH][BLOCK_COLS];
  };

  __device__ static void multiply(Tile& sum, const Buffer& buffer) {
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) {
      Sum left[TILE_ROWS], right[TILE_COLS];
#pragma unroll
      for (int i = 0; i < TILE_ROWS; i += 4) read_floats<4>(left + i, &buffer.left[k][row_of(i)]);
#pragma unroll
      for (int j = 0; j < TILE_COLS; j += 4) read_floats<4>(right + j, &buffer.right[k][column_of(j)]);
#pragma unroll
      for (int i = 0; i < TILE_ROWS; ++i)
#pragma unroll
        for (int j = 0; j < TILE_COLS; ++j) sum[i][j] += left[i] * right[j];
    }
  }

  // Calls `visit(n, row, k)` for this thread's n-th piece of a step's left operand, which is RUN values along k.
  template <int RUN, class Visit>
  __device__ static void for_each_left(Visit visit) {
    constexpr unsigned runs = DEPTH / RUN, pieces = BLOCK_ROWS * runs;
#pragma unroll
    for (int n = 0; n * THREADS < pieces; ++n) {
      const unsigned i = n * THREADS + threadIdx.x;
      if (pieces % THREADS == 0 || i < pieces)
        visit(n, ROW_MAJOR ? i / runs : i % BLOCK_ROWS, (ROW_MAJOR ? i % runs : i / BLOCK_ROWS) * RUN);
    }
  }

  // Calls `visit(n, k, column)` likewise for the right operand, in pieces of 4 columns.
  template <class Visit>
  __device__ static void for_each_right(Visit visit) {
    constexpr unsigned across = BLOCK_COLS / 4, pieces = DEPTH * across;
#pragma unroll
    for (int n = 0; n * THREADS < pieces; ++n) {
      const unsigned i = n * THREADS + threadIdx.x;
      if (pieces % THREADS == 0 || i < pieces) visit(n, i / across, i % across * 4);
    }
  }

  // `read_left(to, row, k)` reads RUN values. `right` is the block's corner of a matrix padded to whole tiles.
  template <int RUN, class ReadLeft>
  __device__ static void add(Tile& sum, int steps, ReadLeft read_left, const real* right, int pitch) {
    __shared__ Buffer buffers[2];
    Sum next_left[(BLOCK_ROWS * DEPTH / RUN - 1) / THREADS + 1][RUN];
    Sum next_right[(BLOCK_COLS * DEPTH / 4 - 1) / THREADS + 1][4];
    const auto read = [&](unsigned first) {
      for_each_left<RUN>([&](int n, int row, int k) { read_left(next_left[n], row, first + k); });
      for_each_right([&](int n, int k, int j) { read_floats<4>(next_right[n], right + ((first + k) * pitch + j)); });
    };
    read(0);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      Buffer& buffer = buffers[step % 2];
      for_each_left<RUN>([&](int n, int row, int k) {
#pragma unroll
        for (int i = 0; i < RUN; ++i) buffer.left[k + i][row] = next_left[n][i];
      });
      for_each_right([&](int n, int k, int j) { write_floats<4>(&buffer.right[k][j], next_right[n]); });
      __syncthreads();  // this buffer is whole, and everyone has finished with the other
      if (step + 1 < steps) read((step + 1) * DEPTH);
      multiply(sum, buffer);
    }
  }

  // Calls `write(row, column, sums)` for each COUNT of this thread's outputs that are neighbours in memory.
  template <int COUNT, class Write>
  __device__ static void for_each_output(const Tile& sum, Write write) {
#pragma unroll
    for (int i = 0; i < TILE_ROWS; i += ROW_MAJOR ? 1 : COUNT)
#pragma unroll
      for (int j = 0; j < TILE_COLS; j += ROW_MAJOR ? COUNT : 1) {
        Sum sums[COUNT];
#pragma unroll
        for (int v = 0; v < COUNT; ++v) sums[v] = ROW_MAJOR ? sum[i][j + v] : sum[i + v][j];
        write(row_of(i), column_of(j), sums);
      }
  }
};
