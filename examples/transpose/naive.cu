/* kernellab
op = "../transpose.py"
idea = "One thread for each element: reads are coalesced, and writes are not."

[params]
BLOCK_X = [32, 16, 8]
BLOCK_Y = [8, 16, 32]

[[launch]]
kernel = "transpose"
args = ["y", "x", "M", "N"]
block = ["BLOCK_X", "BLOCK_Y"]
grid = ["ceil_div(N, BLOCK_X)", "ceil_div(M, BLOCK_Y)"]
*/
__global__ void transpose(float* y, const float* x, int M, int N) {
  const size_t column = blockIdx.x * BLOCK_X + threadIdx.x, row = blockIdx.y * BLOCK_Y + threadIdx.y;
  if (row < M && column < N) y[column * M + row] = x[row * N + column];
}
