// One program with many mistakes. Its argument picks one, and a comment marks the line to blame.
#include <cassert>
#include <cstdio>
#include <string>
#include <vector>

__constant__ float factors[2];
__device__ int launches;
__managed__ int answer;

__global__ void scale(float* values, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] *= factors[1];  // overrun host-pointer local-pointer freed-argument
  if (i == 0) answer = ++launches;
}

__global__ void race(float* values) { values[0] = threadIdx.x; }  // race

__global__ void diverge(float* values) {
  if (threadIdx.x < 32)
    __syncthreads();
  else
    __syncthreads();  // barrier
  values[threadIdx.x] = 0;
}

__global__ void insist(int value) { assert(value > 0); }  // assert

int main(int, char** arguments) {
  const std::string mistake = arguments[1];
  const int count = 100, bytes = count * sizeof(float);
  const float given[3] = {2, 3, 4};
  std::vector<float> host(count, 1), small(10);
  float *values, *pinned;
  cudaMalloc((void**)&values, bytes);
  cudaMallocHost(&pinned, bytes);
  cudaStream_t stream;
  cudaEvent_t done;
  cudaStreamCreate(&stream);
  cudaEventCreate(&done);
  cudaMemcpy(values, host.data(), bytes, cudaMemcpyHostToDevice);
  cudaMemcpyToSymbol(factors, given, 2 * sizeof(float));

  if (mistake == "direction") cudaMemcpy(values, host.data(), bytes, cudaMemcpyDeviceToHost);  // direction
  if (mistake == "long-copy") cudaMemcpy(values + 1, pinned, bytes, cudaMemcpyHostToDevice);   // long-copy
  if (mistake == "small-host") cudaMemcpy(small.data(), values, bytes, cudaMemcpyDeviceToHost);  // small-host
  if (mistake == "small-local") cudaMemcpy(values, given, bytes, cudaMemcpyHostToDevice);      // small-local
  if (mistake == "long-symbol") cudaMemcpyToSymbol(factors, given, sizeof given);              // long-symbol
  if (mistake == "long-memset") cudaMemset(values, 0, bytes + 1);                              // long-memset
  if (mistake == "host-read") printf("%f", values[3]);                                         // host-read
  if (mistake == "plain-free") free(pinned);                                                   // plain-free
  if (mistake == "unnoticed") scale<<<1, 2000>>>(values, count);                               // unnoticed
  if (mistake == "much-shared") scale<<<1, 32, 50000>>>(values, count);                        // much-shared
  if (mistake == "overrun") scale<<<4, 32>>>(values, count + 1);
  if (mistake == "host-pointer") scale<<<1, 32>>>(host.data(), 1);
  if (mistake == "local-pointer") scale<<<1, 32>>>((float*)given, 1);
  if (mistake == "barrier") diverge<<<1, 64>>>(values);
  if (mistake == "abort") abort();
  if (mistake == "race") race<<<2, 64>>>(values);
  if (mistake == "assert") insist<<<1, 1>>>(0);
  if (mistake == "noticed") {
    scale<<<0, 32>>>(values, count);
    return cudaGetLastError() != cudaSuccess && cudaGetLastError() == cudaSuccess ? 7 : 0;
  }

  float rows[10][10];
  ::cudaMemcpy(rows[0], values, sizeof rows, cudaMemcpyDeviceToHost);
  cudaMemcpy((std::pair<float, float>*)values, &rows, sizeof rows, cudaMemcpyHostToDevice);
  scale<<<4, 32, 0, stream>>>(values, count);
  cudaMemcpyAsync(pinned, values, bytes, cudaMemcpyDeviceToHost, stream);
  cudaEventRecord(done, stream);
  cudaEventSynchronize(done);
  int counted = 0;
  cudaMemcpyFromSymbol(&counted, launches, sizeof counted);
  cudaDeviceProp device;
  cudaGetDeviceProperties(&device, 0);
  printf("%g %d %d sm_%d%d\n", pinned[count - 1], counted, answer, device.major, device.minor);
  cudaFree(values);
  cudaFreeHost(pinned);
  cudaStreamDestroy(stream);

  if (mistake == "freed-copy") cudaMemcpy(host.data(), values, 4, cudaMemcpyDeviceToHost);  // freed-copy
  if (mistake == "freed-read") printf("%f", pinned[0]);                                     // freed-read
  if (mistake == "freed-twice") cudaFree(values);                                           // freed-twice
  if (mistake == "old-stream") cudaStreamSynchronize(stream);                               // old-stream
  if (mistake == "freed-argument") scale<<<1, 32>>>(values, 1);
}
