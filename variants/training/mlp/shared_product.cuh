// A product of two matrices that lie whole in shared memory, by the block's first WORKERS threads.
#pragma once
#include "common.cuh"

// Calls `use(row, column, sums)` with every four neighbouring elements of a times b.
template <int Rows, int Depth, int Columns, class Use>
__device__ inline void multiply(const float (&a)[Rows][Depth], const float (&b)[Depth][Columns], Use use) {
  // The threads form a grid of DOWN x ACROSS, and each takes EACH x VECTORS vectors of the result.
  constexpr int ACROSS = Columns / 4 / VECTORS, DOWN = WORKERS / ACROSS, EACH = (Rows + DOWN - 1) / DOWN;
  if (threadIdx.x >= WORKERS) return;
  // Among four lanes, two share each address in a and two each in b, which halves the cost of a 16-byte read.
  const int across = threadIdx.x / 2 % ACROSS, down = threadIdx.x / 2 / ACROSS * 2 + threadIdx.x % 2;
  auto row = [&](int i) { return i * DOWN + down; };
  auto column = [&](int v) { return 4 * (v * ACROSS + across); };

  Vector<4> sums[EACH][VECTORS] = {};
  constexpr int unroll = UNROLL;
#pragma unroll unroll
  for (int first = 0; first < Depth; first += 4) {
    Vector<4> left[EACH];
#pragma unroll
    for (int i = 0; i < EACH; ++i) left[i] = load<4>(&a[i < Rows / DOWN ? row(i) : min(row(i), Rows - 1)][first]);
#pragma unroll
    for (int k = 0; k < 4; ++k)
#pragma unroll
      for (int v = 0; v < VECTORS; ++v) {
        const Vector<4> right = load<4>(&b[first + k][column(v)]);
#pragma unroll
        for (int n = 0; n < 4 * EACH; ++n) {
          const int i = n / 4, j = i % 2 ? 3 - n % 4 : n % 4;  // back and forth, so that neighbours share an operand
          sums[i][v].at[j] += left[i].at[k] * right.at[j];
        }
      }
  }
#pragma unroll
  for (int i = 0; i < EACH; ++i)
#pragma unroll
    for (int v = 0; v < VECTORS; ++v)
      if (i < Rows / DOWN || row(i) < Rows) {
        // Adding zero lets a sum live in any register, and not only where a 16-byte store wants it, in `right`'s bank.
        const float* four = sums[i][v].at;
        use(row(i), column(v), Vector<4>{four[0] + 0.f, four[1] + 0.f, four[2] + 0.f, four[3] + 0.f});
      }
}
