// Winograd's three matrices, derived by Toom-Cook while the kernel compiles.
//
// The product of two polynomials, of TILE and K coefficients, has SIDE = TILE + K - 1. To find it,
// evaluate both at SIDE points, multiply the values, and interpolate: SIDE multiplications, not TILE * K.
// Sliding a filter w along pixels x is the transpose of that product, so the same matrices serve:
//
//   y = output_matrix ((filter_matrix w) * (input_matrix x)),   where * goes point by point.
//
// The last point is infinity, where a polynomial's value is its leading coefficient.
#pragma once

template <class Number, int ROWS, int COLS>
struct Matrix {
  Number at[ROWS][COLS];
};

// Any distinct points would do in exact arithmetic. These magnify rounding errors little, and have
// so few bits that the input and output matrices are exact in float.
__device__ constexpr double point(int p) {
  constexpr double points[][11] = {
      {0, 1, -1},                                                  // SIDE = 4
      {0.5, -0.5, 1.25, -1.25},                                    // 5
      {0, 0.625, -0.625, 1.5, -1.5},                               // 6
      {0.25, -0.25, 0.875, -0.875, 1.75, -1.75},                   // 7
      {0, 0.5, -0.5, 1, -1, 2, -2},                                // 8
      {0.25, -0.25, 0.625, -0.625, 1.25, -1.25, 2, -2},            // 9
      {0, 0.375, -0.375, 0.75, -0.75, 1.25, -1.25, 2.5, -2.5},     // 10
      {0.25, -0.25, 0.5, -0.5, 1, -1, 1.5, -1.5, 2.5, -2.5},       // 11
      {0, 0.375, -0.375, 0.625, -0.625, 1, -1, 1.5, -1.5, 3, -3},  // 12
  };
  return points[SIDE - 4][p];
}

constexpr int AT_INFINITY = SIDE - 1;

// What coefficient i, of `count`, adds to a polynomial's value at point p.
__device__ constexpr double power(int p, int i, int count) {
  if (p == AT_INFINITY) return i == count - 1;
  return i == 0 ? 1 : point(p) * power(p, i - 1, count);
}

// Interpolation. Row p holds the coefficients of Lagrange's polynomial that is zero at every other point.
__device__ constexpr Matrix<real, SIDE, SIDE> input_matrix() {
  Matrix<real, SIDE, SIDE> matrix = {};
  for (int p = 0; p < SIDE; ++p) {
    matrix.at[p][0] = 1;
    for (int other = 0; other < AT_INFINITY; ++other)
      if (other != p)  // multiply by (t - that point)
        for (int i = SIDE - 1; i >= 0; --i)
          matrix.at[p][i] = (i > 0 ? matrix.at[p][i - 1] : 0) - point(other) * matrix.at[p][i];
  }
  return matrix;
}

// Evaluation of the filter. Lagrange's denominators go here, where they are applied once and in double.
__device__ constexpr Matrix<double, SIDE, K> filter_matrix() {
  Matrix<double, SIDE, K> matrix = {};
  for (int p = 0; p < SIDE; ++p) {
    double denominator = 1;
    for (int other = 0; other < AT_INFINITY; ++other)
      if (other != p && p != AT_INFINITY) denominator *= point(p) - point(other);
    for (int i = 0; i < K; ++i) matrix.at[p][i] = power(p, i, K) / denominator;
  }
  return matrix;
}

// Evaluation of the other polynomial, transposed.
__device__ constexpr Matrix<real, TILE, SIDE> output_matrix() {
  Matrix<real, TILE, SIDE> matrix = {};
  for (int p = 0; p < SIDE; ++p)
    for (int i = 0; i < TILE; ++i) matrix.at[i][p] = power(p, i, TILE);
  return matrix;
}

// Applies `matrix` to each row of `data`, and returns the results as columns. Once the loops are
// unrolled the coefficients are constants: a zero costs nothing, and a one costs only an addition.
template <class Number, int OUT, int IN, int ROWS>
__device__ inline auto apply_to_rows(const Matrix<Number, OUT, IN>& matrix, const Matrix<Number, ROWS, IN>& data) {
  Matrix<Number, OUT, ROWS> result;
#pragma unroll
  for (int row = 0; row < ROWS; ++row)
#pragma unroll
    for (int out = 0; out < OUT; ++out) {
      // The rows for the points a and -a differ only in the sign of every other coefficient. With that sign taken
      // out of the even and the odd terms' sums, the compiler sees that the two rows can share them.
      Number half[2] = {-0.0, -0.0}, sign[2] = {};  // it may drop an addition of -0, but not of +0
#pragma unroll
      for (int in = 0; in < IN; ++in) {
        const Number coefficient = matrix.at[out][in];
        if (coefficient == 0) continue;
        if (sign[in % 2] == 0) sign[in % 2] = coefficient < 0 ? -1 : 1;
        half[in % 2] += sign[in % 2] * coefficient * data.at[row][in];
      }
      result.at[out][row] = (sign[0] < 0 ? -half[0] : half[0]) + (sign[1] < 0 ? -half[1] : half[1]);
    }
  return result;
}

// The transform in two dimensions: along the rows of a square, then along its columns.
template <class Number, int OUT, int IN>
__device__ inline auto transform(const Matrix<Number, OUT, IN>& matrix, const Matrix<Number, IN, IN>& square) {
  return apply_to_rows(matrix, apply_to_rows(matrix, square));
}
