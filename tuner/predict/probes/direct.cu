/* kernellab
op = "conv"
idea = "A first convolution as students write it: sizes known only at run time, and a thread for each output."
when = ["STRIDE == 1", "PAD == 0", "M * C * K * K <= 4096", "K == 5"]

[params]
TILE = [16, 4, 8, 12, 32]
CONSTANT = [0, 1]      # the weights are in constant memory
UNROLLED = [0, 1]
TRANSPOSED = [0, 1]    # neighbouring threads take neighbouring rows
IMAGES_FIRST = [0, 1]  # neighbouring blocks take different images
GUARDED = [0, 1]       # each read checks its bounds

[[launch]]
kernel = "convolve"
args = ["y", "x", "w", "M", "C", "H", "W", "K"]
block = ["TILE", "TILE"]
grid = ["B if IMAGES_FIRST else M", "ceil_div(H_OUT, TILE) * ceil_div(W_OUT, TILE)", "M if IMAGES_FIRST else B"]
constants = { filters = "w" }
*/
__constant__ float filters[4096];

__global__ void convolve(float* y, const float* x, const float* w, int M, int C, int H, int W, int K) {
  const int rows = H - K + 1, columns = W - K + 1, across = ceil(columns / (1.0 * TILE)), side = UNROLLED ? 5 : K;
  const int b = IMAGES_FIRST ? blockIdx.x : blockIdx.z, m = IMAGES_FIRST ? blockIdx.z : blockIdx.x;
  const int row = blockIdx.y / across * TILE + (TRANSPOSED ? threadIdx.x : threadIdx.y);
  const int column = blockIdx.y % across * TILE + (TRANSPOSED ? threadIdx.y : threadIdx.x);
  const bool is_inside = row < rows && column < columns;
  if (!GUARDED && !is_inside) return;
  float sum = 0;
  for (int c = 0; c < C; ++c)
    for (int p = 0; p < side; ++p)
      for (int q = 0; q < side; ++q)
        if (!GUARDED || (row + p < H && column + q < W))
          sum += x[b * C * H * W + c * H * W + (row + p) * W + column + q] * (CONSTANT ? filters : w)[((m * C + c) * K + p) * K + q];
  if (is_inside) y[((b * M + m) * rows + row) * columns + column] = sum;
}
