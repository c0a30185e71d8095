// What mma, wmma and wgmma share: how a matrix is spread over a warp's registers, and how tensor cores add.
#pragma once
#include "../machine.h"

enum Role { LEFT, RIGHT, SUM };  // sum[m][n] += left[m][k] * right[k][n]

struct Matrix {
  Type type;
  int rows = 0, columns = 0;
  vector<double> values;

  void shape(Type of, int height, int width) { type = of, rows = height, columns = width, values.resize(rows * columns); }
  double& at(int row, int column) { return values[row * columns + column]; }
};

struct ProductShape { int m = 0, n = 0, k = 0; };
ProductShape shape_of(const Statement&);

void gather(Matrix&, Role, Warp&, const Operand&);
void scatter_sum(Matrix&, Type, Warp&, const Operand&, bool saturates);
void multiply_add(const Matrix& left, const Matrix& right, Matrix& sum, Type result);
