// The convolution of one row of Winograd points, by a thread that keeps the weights of `Channels` channels.
#pragma once
#include "common.cuh"

// A multiply-add waits if two of its new operands are both in even registers, or both in odd ones. A vector takes
// neighbouring registers, so vectors run over output channels: those of sums upwards, and those of weights downwards.
template <int Channels>
using RowWeights = Vector<TILE_M>[Channels][K];

// Goes along the row, and adds each value to the K sums that need it. A sum leaves as soon as it is whole, so few
// are in registers at a time. There are `Width` sums. The row has `Length` values, after `Skipped` zeros that are
// not stored, and its channels lie `Pitch` apart.
template <int Width, int Pitch, int Length = Width + K - 1, int Skipped = 0, int Channels>
__device__ inline void convolve_row(float* sums, const float* points, const RowWeights<Channels>& weights) {
  Vector<WRITE * TILE_M> sum[Width / WRITE] = {};
#pragma unroll
  for (int first = 0; first < Length; first += 4) {
#pragma unroll
    for (int c = 0; c < Channels; ++c) {
      const Vector<4> values = load<4>(points + c * Pitch + first);
#pragma unroll
      for (int j = 0; j < 4; ++j)
#pragma unroll
        for (int q = 0; q < K; ++q)
#pragma unroll
          for (int m = 0; m < TILE_M; ++m)
            if (const int s = Skipped + first + j - q; 0 <= s && s < Width && first + j < Length)
              sum[s / WRITE].at[s % WRITE * TILE_M + m] += values.at[j] * weights[c][q].at[TILE_M - 1 - m];
    }
#pragma unroll
    for (int s = 0; s < Width; s += WRITE)
      if (const int last_needed = min(s + WRITE - 1 + K - 1 - Skipped, Length - 1); last_needed / 4 == first / 4)
        store(sums + s * TILE_M, sum[s / WRITE]);
  }
}
