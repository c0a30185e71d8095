/* kernellab
op = "conv"
idea = "A convolution as a tiled GEMM, with run-time divisions for each element that is fetched or written out first."
when = ["STRIDE == 1", "PAD == 0", "M * C * K * K <= 4096"]

[params]
TILE = [16, 4, 8, 32]
INDEX = ["int", "size_t"]
CONSTANT = [0, 1]  # the weights are in constant memory
STORED = [0, 1]    # a first kernel writes the im2col matrix

[derived]
TERMS = "C * K * K"
PIXELS = "H_OUT * W_OUT"

[workspace]
matrix = "B * TERMS * PIXELS if STORED else 1"

[[launch]]
kernel = "unroll"
args = ["matrix", "x", "C", "H", "W", "K"]
block = [256]
grid = ["ceil_div(PIXELS, 256)", "C", "B"]
only_if = "STORED"

[[launch]]
kernel = "multiply"
args = ["y", "x", "matrix", "w", "M", "C", "H", "W", "K"]
block = ["TILE", "TILE"]
grid = ["ceil_div(PIXELS, TILE)", "ceil_div(M, TILE)", "B"]
constants = { filters = "w" }
*/
__constant__ float filters[4096];

__device__ float element(const float* x, INDEX term, INDEX pixel, int C, int H, int W, int K) {
  const int columns = W - K + 1, row = pixel / columns + term % (K * K) / K, column = pixel % columns + term % K;
  return x[((blockIdx.z * C + term / (K * K)) * H + row) * W + column];
}

__global__ void unroll(float* matrix, const float* x, int C, int H, int W, int K) {
  const int pixels = (H - K + 1) * (W - K + 1), pixel = blockIdx.x * blockDim.x + threadIdx.x;
  for (int term = blockIdx.y * K * K; pixel < pixels && term < (blockIdx.y + 1) * K * K; ++term)
    matrix[(size_t(blockIdx.z) * C * K * K + term) * pixels + pixel] = element(x, term, pixel, C, H, W, K);
}

__global__ void multiply(float* y, const float* x, const float* matrix, const float* w, int M, int C, int H, int W, int K) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  const int terms = C * K * K, pixels = (H - K + 1) * (W - K + 1), tx = threadIdx.x, ty = threadIdx.y;
  const int m = blockIdx.y * TILE + ty, pixel = blockIdx.x * TILE + tx;
  float sum = 0;
  for (int start = 0; start < terms; start += TILE) {
    left[ty][tx] = m < M && start + tx < terms ? (CONSTANT ? filters : w)[m * terms + start + tx] : 0;
    if (start + ty >= terms || pixel >= pixels) right[ty][tx] = 0;
    else if (STORED) right[ty][tx] = matrix[(size_t(blockIdx.z) * terms + start + ty) * pixels + pixel];
    else right[ty][tx] = element(x, start + ty, pixel, C, H, W, K);
    __syncthreads();
    if (m < M && pixel < pixels)
      for (int k = 0; k < TILE; ++k) sum += left[ty][k] * right[k][tx];
    __syncthreads();
  }
  if (m < M && pixel < pixels) y[(blockIdx.z * M + m) * pixels + pixel] = sum;
}
