/* kernellab
op = "../transpose.py"
idea = "A tile turns in shared memory, so that reads and writes are both coalesced."
parent = "naive"

[params]
TILE = [64, 32]
BLOCK_Y = [8, 4, 16, 2]

[[launch]]
kernel = "transpose"
args = ["y", "x", "M", "N"]
block = ["TILE", "BLOCK_Y"]
grid = ["ceil_div(M, TILE)", "ceil_div(N, TILE)"]
*/
__global__ void transpose(float* __restrict__ y, const float* __restrict__ x, int M, int N) {
  __shared__ float tile[TILE][TILE + 1];  // the extra column puts a column's elements in different banks
  const int top = blockIdx.x * TILE, left = blockIdx.y * TILE, across = threadIdx.x;
#pragma unroll
  for (int step = 0; step < TILE; step += BLOCK_Y) {
    const int down = step + threadIdx.y;
    if (top + down < M && left + across < N) tile[down][across] = x[size_t(top + down) * N + left + across];
  }
  __syncthreads();
#pragma unroll
  for (int step = 0; step < TILE; step += BLOCK_Y) {
    const int down = step + threadIdx.y;
    if (left + down < N && top + across < M) y[size_t(left + down) * M + top + across] = tile[across][down];
  }
}
