// A course file whose blocks share their patch of the image, and use it for several output maps. See docs/course.md.
//   invoke sweep --layer conv2 --variant examples/course/tiled/new-forward.cu --param TILE_WIDTH=8,16,32 --only
#include "gpu-new-forward.h"

#define TILE_WIDTH 16
#define MAPS 4

__global__ void convolve(float* y, const float* x, const float* k, int M, int C, int H, int W, int K) {
  const int H_out = H - K + 1, W_out = W - K + 1;
  const int groups = (M + MAPS - 1) / MAPS, b = blockIdx.x / groups, m = blockIdx.x % groups * MAPS;
  const int h = blockIdx.z * TILE_WIDTH + threadIdx.y, w = blockIdx.y * TILE_WIDTH + threadIdx.x;
  float sums[MAPS] = {};
  extern __shared__ float patch[];
  const int side = TILE_WIDTH + K - 1;
  for (int c = 0; c < C; ++c) {
    for (int i = threadIdx.y * TILE_WIDTH + threadIdx.x; i < side * side; i += TILE_WIDTH * TILE_WIDTH) {
      const int row = blockIdx.z * TILE_WIDTH + i / side, column = blockIdx.y * TILE_WIDTH + i % side;
      patch[i] = row < H && column < W ? x[((b * C + c) * H + row) * W + column] : 0;
    }
    __syncthreads();
    for (int p = 0; p < K && h < H_out && w < W_out; ++p)
      for (int q = 0; q < K; ++q) {
        const float pixel = patch[(threadIdx.y + p) * side + threadIdx.x + q];
        for (int i = 0; i < MAPS; ++i) sums[i] += pixel * k[((min(m + i, M - 1) * C + c) * K + p) * K + q];
      }
    __syncthreads();
  }
  for (int i = 0; i < MAPS; ++i)
    if (m + i < M && h < H_out && w < W_out) y[((b * M + m + i) * H_out + h) * W_out + w] = sums[i];
}

void GPUInterface::conv_forward_gpu_prolog(const float* host_y, const float* host_x, const float* host_k,
                                           float** y, float** x, float** k, const int B, const int M,
                                           const int C, const int H, const int W, const int K) {
  cudaMalloc(y, sizeof(float) * B * M * (H - K + 1) * (W - K + 1));
  cudaMalloc(x, sizeof(float) * B * C * H * W);
  cudaMalloc(k, sizeof(float) * M * C * K * K);
  cudaMemcpy(*x, host_x, sizeof(float) * B * C * H * W, cudaMemcpyHostToDevice);
  cudaMemcpy(*k, host_k, sizeof(float) * M * C * K * K, cudaMemcpyHostToDevice);
}

void GPUInterface::conv_forward_gpu(float* y, const float* x, const float* k, const int B, const int M,
                                    const int C, const int H, const int W, const int K) {
  const dim3 grid(B * ((M + MAPS - 1) / MAPS), (W - K) / TILE_WIDTH + 1, (H - K) / TILE_WIDTH + 1);
  const dim3 block(TILE_WIDTH, TILE_WIDTH);
  const int side = TILE_WIDTH + K - 1;
  convolve<<<grid, block, sizeof(float) * side * side>>>(y, x, k, M, C, H, W, K);
}

void GPUInterface::conv_forward_gpu_epilog(float* host_y, float* y, float* x, float* k, const int B, const int M,
                                           const int C, const int H, const int W, const int K) {
  cudaMemcpy(host_y, y, sizeof(float) * B * M * (H - K + 1) * (W - K + 1), cudaMemcpyDeviceToHost);
  cudaFree(y);
  cudaFree(x);
  cudaFree(k);
}
