/* kernellab
op = "gemm"
precision = ["fp16"]

[[launch]]
kernel = "product"
args = ["y", "x", "w", "B", "K", "N"]
block = [32]
grid = ["ceil_div(N, 16)", "ceil_div(B, 16)"]
*/
#include <mma.h>
using namespace nvcuda::wmma;

__global__ void product(float* y, const float* x, const float* w, int B, int K, int N) {
  __shared__ __align__(32) __half left[16][16], right[16][16];
  __shared__ __align__(32) float result[16][16];
  const int top = blockIdx.y * 16, start = blockIdx.x * 16;
  fragment<matrix_a, 16, 16, 16, __half, row_major> a;
  fragment<matrix_b, 16, 16, 16, __half, row_major> b;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  for (int first = 0; first < K; first += 16) {
    for (int i = threadIdx.x; i < 256; i += 32) {
      const int r = i / 16, c = i % 16;
      left[r][c] = top + r < B && first + c < K ? x[(top + r) * K + first + c] : 0;
      right[r][c] = first + r < K && start + c < N ? w[(first + r) * N + start + c] : 0;
    }
    __syncthreads();
    load_matrix_sync(a, left[0], 16);
    load_matrix_sync(b, right[0], 16);
    mma_sync(sum, a, b, sum);
    __syncthreads();
  }
  store_matrix_sync(result[0], sum, 16, mem_row_major);
  __syncthreads();
  for (int i = threadIdx.x; i < 256; i += 32)
    if (top + i / 16 < B && start + i % 16 < N) y[(top + i / 16) * N + start + i % 16] = result[i / 16][i % 16];
}
