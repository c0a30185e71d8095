/* kernellab
op = "stencil.py"
idea = "Each thread walks down a column, and keeps three rows of it in registers."

[params]
THREADS = [128, 64, 256]
ROWS = [8, 1, 4, 16]

[[launch]]
kernel = "diffuse"
args = ["y", "x", "rate", "H", "W"]
block = ["THREADS"]
grid = ["ceil_div(W, THREADS)", "ceil_div(H, ROWS)"]
*/
__global__ void diffuse(float* __restrict__ y, const float* __restrict__ x, float rate, int H, int W) {
  const int column = blockIdx.x * THREADS + threadIdx.x, top = blockIdx.y * ROWS;
  auto at = [&](int r, int c) { return 0 <= r && r < H && 0 <= c && c < W ? x[r * W + c] : 0.f; };
  float above = at(top - 1, column), centre = at(top, column);
#pragma unroll
  for (int row = top; row < top + ROWS; row++) {
    const float below = at(row + 1, column);
    const float neighbours = above + below + at(row, column - 1) + at(row, column + 1);
    if (row < H && column < W) y[row * W + column] = centre + rate * (neighbours - 4 * centre);
    above = centre, centre = below;
  }
}
