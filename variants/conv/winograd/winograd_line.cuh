// Winograd's transforms of a single line of a tile, in registers. winograd_matrices.cuh derives them.
#pragma once
#include "common.cuh"
#include "winograd_matrices.cuh"

template <int COUNT>
struct Line {
  real at[COUNT];
};

// One point of a line of a filter, whose K weights lie `pitch` apart.
__device__ inline real filter_at(int point, const real* weights, int pitch) {
  constexpr auto matrix = filter_matrix();
  double value = 0;
  for (int i = 0; i < K; ++i) value += matrix.at[point][i] * weights[i * pitch];
  return value;
}

// The points come in pairs, a and -a, after zero and before infinity. Both transforms share work within a pair.
constexpr int FIRST_PAIR = SIDE % 2 == 0;

// Every other coefficient in row p of the input matrix, from the leading 1 down, times the pixels `back` before them.
__device__ inline real alternate_terms(const Line<SIDE>& pixels, int p, int back) {
  constexpr auto matrix = input_matrix();
  real sum = -0.0;  // the compiler may drop an addition of -0, but not of +0
#pragma unroll
  for (int i = SIDE - 1 - (p != AT_INFINITY); i >= back; i -= 2)
    if (matrix.at[p][i] != 0) sum += matrix.at[p][i] * pixels.at[i - back];
  return sum;
}

// The polynomials of a pair are (t + a) and (t - a) times the same one, which has only every other power of t.
__device__ inline Line<SIDE> to_points(const Line<SIDE>& pixels) {
  constexpr auto powers = output_matrix();
  Line<SIDE> points;
  if (FIRST_PAIR) points.at[0] = alternate_terms(pixels, 0, 0);
#pragma unroll
  for (int p = FIRST_PAIR; p < AT_INFINITY; p += 2) {
    const real times_t = alternate_terms(pixels, p, 0), times_a = alternate_terms(pixels, p, 1), a = powers.at[1][p];
    points.at[p] = fma(a, times_a, times_t);
    points.at[p + 1] = fma(-a, times_a, times_t);
  }
  points.at[AT_INFINITY] = alternate_terms(pixels, AT_INFINITY, 0);
  return points;
}

// Output i is the sum over the points a of a^i times the value at a. So even outputs need only a pair's sum, and odd
// ones its difference. Terms that need no multiplication go first, and each of the others is then one multiply-add.
__device__ inline Line<TILE> from_points(const Line<SIDE>& values) {
  constexpr auto powers = output_matrix();
  Line<TILE> outputs;
#pragma unroll
  for (int i = 0; i < TILE; ++i) {
    real sum = i == 0 && FIRST_PAIR ? values.at[0] : i == TILE - 1 ? values.at[AT_INFINITY] : real(-0.0);
#pragma unroll
    for (int ones = 1; ones >= 0; --ones)
#pragma unroll
      for (int p = FIRST_PAIR; p < AT_INFINITY; p += 2)
        if ((powers.at[i][p] == 1) == ones)
          sum += powers.at[i][p] * (i % 2 ? values.at[p] - values.at[p + 1] : values.at[p] + values.at[p + 1]);
    outputs.at[i] = sum;
  }
  return outputs;
}

// Writes the part of y that a thread has finished. Nothing reads it again, so L2 may be told to evict it first.
template <int COUNT>
__device__ inline void write_row(float* to, Vector<COUNT> row) {
  if constexpr (!EVICT_FIRST) store(to, row);
  else if constexpr (COUNT == 4) __stcs(reinterpret_cast<float4*>(to), {row.at[0], row.at[1], row.at[2], row.at[3]});
  else if constexpr (COUNT == 2) __stcs(reinterpret_cast<float2*>(to), {row.at[0], row.at[1]});
  else __stcs(to, row.at[0]);
}
