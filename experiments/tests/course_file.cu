// A course file for the tests, which put their own statements in place of the words in capitals.
#include <cstdio>
#include <cstdlib>
#include "gpu-new-forward.h"
// ABOVE

#define BLOCK 64  // threads
#ifndef SIZES
#define SIZES const int B, const int M, const int C, const int H, const int W, const int K
const int S = 1;
#endif
#ifndef NUMBER
#define NUMBER float
#endif
#define ROWS ((H - K) / S + 1)
#define COLUMNS ((W - K) / S + 1)
#define OUTPUTS (B * M * ROWS * COLUMNS)

__global__ void convolve(float* y, const float* x, const float* k, int B, int M, int C, int H, int W, int K, int S) {
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  if (i >= OUTPUTS) return;
  const int w = i % COLUMNS, h = i / COLUMNS % ROWS, m = i / (COLUMNS * ROWS) % M, b = i / (COLUMNS * ROWS * M);
  NUMBER sum = 0.f;
  for (int c = 0; c < C; ++c)
    for (int p = 0; p < K; ++p)
      for (int q = 0; q < K; ++q)
        sum += NUMBER(x[((b * C + c) * H + h * S + p) * W + w * S + q]) * NUMBER(k[((m * C + c) * K + p) * K + q]);
  y[i] = sum;
}

static float* on_device(const float* values, int count) {
  float* array;
  cudaMalloc(&array, count * sizeof(float));
  if (values) cudaMemcpy(array, values, count * sizeof(float), cudaMemcpyHostToDevice);
  return array;
}

#define LAUNCH(y, x, k) convolve<<<(OUTPUTS + BLOCK - 1) / BLOCK, BLOCK>>>(y, x, k, B, M, C, H, W, K, S)

#ifdef ONE_METHOD
void GPUInterface::conv_forward_gpu(float* host_y, const float* x, const float* k, SIZES) {
  float* y = on_device(nullptr, OUTPUTS);
  LAUNCH(y, on_device(x, B * C * H * W), on_device(k, M * C * K * K));
  cudaMemcpy(host_y, y, OUTPUTS * sizeof(float), cudaMemcpyDeviceToHost);
}
#else
void GPUInterface::conv_forward_gpu_prolog(const float*, const float* host_x, const float* host_k, float** y,
                                           float** x, float** k, SIZES) {
  *y = on_device(nullptr, OUTPUTS);
  *x = on_device(host_x, B * C * H * W);
  *k = on_device(host_k, M * C * K * K);
  // PROLOG
}

void GPUInterface::conv_forward_gpu(float* y, const float* x, const float* k, SIZES) {
  // OP
  LAUNCH(y, x, k);
}

void GPUInterface::conv_forward_gpu_epilog(float* host_y, float* y, float* x, float* k, SIZES) {
  cudaMemcpy(host_y, y, OUTPUTS * sizeof(float), cudaMemcpyDeviceToHost);
  for (float* array : {y, x, k}) cudaFree(array);
}
#endif
