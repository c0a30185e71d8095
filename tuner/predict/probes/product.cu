/* kernellab
op = "gemm"
idea = "A GEMM as tutorials build it up: from global memory, then from tiles, with a square of outputs for each thread."
when = ["B % (SIDE * EACH) == 0", "N % (SIDE * EACH) == 0", "K % 8 == 0"]

[params]
SIDE = [16, 4, 8, 32]  # of the block
EACH = [1, 2, 4, 8]    # side of a thread's outputs
TILED = [1, 0]
TRANSPOSED = [0, 1]    # neighbouring threads take neighbouring rows

[[launch]]
kernel = "multiply"
args = ["y", "x", "w", "K", "N"]
block = ["SIDE", "SIDE"]
grid = ["N // (SIDE * EACH)", "B // (SIDE * EACH)"]
*/
constexpr int TILE = SIDE * EACH, DEPTH = 8;

__global__ void __launch_bounds__(SIDE * SIDE) multiply(float* y, const float* x, const float* w, int K, int N) {
  __shared__ float left[TILE][DEPTH], right[DEPTH][TILE];
  const int row = (TRANSPOSED ? threadIdx.x : threadIdx.y) * EACH, column = (TRANSPOSED ? threadIdx.y : threadIdx.x) * EACH;
  x += blockIdx.y * TILE * K, w += blockIdx.x * TILE, y += blockIdx.y * TILE * N + blockIdx.x * TILE;
  float sums[EACH][EACH] = {};
  for (int start = 0; start < K; start += DEPTH) {
    if (TILED) {
      __syncthreads();
      for (int i = threadIdx.y * SIDE + threadIdx.x; i < TILE * DEPTH; i += SIDE * SIDE) {
        left[i / DEPTH][i % DEPTH] = x[i / DEPTH * K + start + i % DEPTH];
        right[i / TILE][i % TILE] = w[(start + i / TILE) * N + i % TILE];
      }
      __syncthreads();
    }
#pragma unroll
    for (int k = 0; k < DEPTH; ++k)
      for (int i = 0; i < EACH; ++i)
        for (int j = 0; j < EACH; ++j)
          sums[i][j] += TILED ? left[row + i][k] * right[k][column + j] : x[(row + i) * K + start + k] * w[(start + k) * N + column + j];
  }
  for (int i = 0; i < EACH; ++i)
    for (int j = 0; j < EACH; ++j) y[(row + i) * N + column + j] = sums[i][j];
}
