/* kernellab
op = "conv"
idea = "A convolution with a patch of each channel in shared memory, between two barriers."
when = ["STRIDE == 1", "PAD == 0", "M * C * K * K <= 4096", "not WIDE or TILE + K - 1 <= 32"]

[params]
TILE = [16, 4, 8, 28, 32]
WIDE = [0, 1]      # a thread for each input, so that some have no output
CONSTANT = [0, 1]  # the weights are in constant memory, and otherwise in shared memory
ATOMIC = [0, 1]    # each channel's sum is added to y

[[launch]]
kernel = "convolve"
args = ["y", "x", "w", "M", "C", "H", "W", "K"]
block = ["TILE + WIDE * (K - 1)", "TILE + WIDE * (K - 1)"]
grid = ["M", "ceil_div(H_OUT, TILE) * ceil_div(W_OUT, TILE)", "B"]
shared = "4 * ((TILE + K - 1) ** 2 + K * K)"
constants = { filters = "w" }
clear = ["y"]
*/
__constant__ float filters[4096];

__global__ void convolve(float* y, const float* x, const float* w, int M, int C, int H, int W, int K) {
  extern __shared__ float patch[];
  const int rows = H - K + 1, columns = W - K + 1, across = (columns - 1) / TILE + 1, side = TILE + K - 1;
  const int b = blockIdx.z, m = blockIdx.x, top = blockIdx.y / across * TILE, left = blockIdx.y % across * TILE;
  const int thread = threadIdx.y * blockDim.x + threadIdx.x, threads = blockDim.x * blockDim.y;
  const bool has_output = threadIdx.x < TILE && threadIdx.y < TILE && top + threadIdx.y < rows && left + threadIdx.x < columns;
  float *const filter = patch + side * side, *const out = y + ((b * M + m) * rows + top + threadIdx.y) * columns + left + threadIdx.x;
  float sum = 0;
  for (int c = 0; c < C; ++c) {
    for (int i = thread; i < side * side; i += threads) {
      const int row = top + i / side, column = left + i % side;
      patch[i] = row < H && column < W ? x[((b * C + c) * H + row) * W + column] : 0;
    }
    for (int i = thread; !CONSTANT && i < K * K; i += threads) filter[i] = w[(m * C + c) * K * K + i];
    __syncthreads();
    for (int p = 0; has_output && p < K; ++p)
      for (int q = 0; q < K; ++q)
        sum += patch[(threadIdx.y + p) * side + threadIdx.x + q] * (CONSTANT ? filters[((m * C + c) * K + p) * K + q] : filter[p * K + q]);
    if (ATOMIC && has_output) atomicAdd(out, sum), sum = 0;
    __syncthreads();
  }
  if (!ATOMIC && has_output) *out = sum;
}
