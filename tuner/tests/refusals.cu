// Calls that a card refuses, and a few like them that it takes. refusals.txt has what an H200 printed.
#include <cstdio>

__global__ void plain() {}
__global__ void roomy() {}
__global__ void __launch_bounds__(64) bounded() {}
__global__ void __cluster_dims__(2) paired() {}
__device__ float variable[4];

cudaError_t in_clusters(void (*kernel)(), unsigned blocks, unsigned cluster) {
  cudaLaunchAttribute attribute = {cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {cluster, 1, 1};
  const cudaLaunchConfig_t launch = {blocks, 32, 0, nullptr, &attribute, 1};
  return cudaLaunchKernelEx(&launch, kernel);
}

void show(const char* call, cudaError_t error) {
  printf("%s: %d %s (%s)\n", call, error, cudaGetErrorName(error), cudaGetErrorString(error));
  cudaGetLastError();
}
#define SHOW(...) show(#__VA_ARGS__, __VA_ARGS__)
#define LAUNCH(...) __VA_ARGS__, show(#__VA_ARGS__, cudaGetLastError())

int main() {
  static float host[1024];
  float *device, milliseconds;
  void* pointer;
  cudaEvent_t unrecorded, untimed;
  cudaStream_t stream;
  cudaMalloc(&device, sizeof host), cudaEventCreate(&unrecorded);
  cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming), cudaEventRecord(untimed), cudaDeviceSynchronize();

  LAUNCH(plain<<<0, 32>>>());
  LAUNCH(plain<<<1, 0>>>());
  LAUNCH(plain<<<1, 2048>>>());
  LAUNCH(plain<<<1, dim3(32, 32, 2)>>>());
  LAUNCH(plain<<<1, dim3(1, 1, 65)>>>());
  LAUNCH(plain<<<dim3(1, 65536), 1>>>());
  LAUNCH(plain<<<1, 32, 49153>>>());
  LAUNCH(bounded<<<1, 128>>>());
  LAUNCH(paired<<<3, 32>>>());
  SHOW(in_clusters(plain, 8, 8));
  SHOW(in_clusters(plain, 9, 2));
  SHOW(in_clusters(plain, 16, 16));
  SHOW(in_clusters(paired, 4, 2));
  SHOW(in_clusters(paired, 4, 4));
  SHOW(cudaFuncSetAttribute(roomy, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  SHOW(in_clusters(roomy, 16, 16));
  SHOW(in_clusters(roomy, 32, 32));
  SHOW(cudaFuncSetAttribute(roomy, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
  SHOW(cudaLaunchCooperativeKernel((void*)plain, 100000, 1024, nullptr));
  SHOW(cudaMalloc(&pointer, 1ull << 50));
  SHOW(cudaMalloc((void**)nullptr, 4));
  SHOW(cudaFree(host));
  SHOW(cudaMemset2D(device, 512, 0, 513, 2));
  SHOW(cudaMemcpy2D(host, 8, device, 512, 16, 2, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy(host, device, 4, cudaMemcpyKind(7)));
  SHOW(cudaMemcpyToSymbol(variable, host, 4, 0, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpyFromSymbol(host, variable, 4, 0, cudaMemcpyHostToDevice));
  SHOW(cudaGetSymbolAddress(&pointer, (void*)host));
  SHOW(cudaHostUnregister(host));
  SHOW(cudaHostGetDevicePointer(&pointer, host, 0));
  SHOW(cudaSetDevice(99));
  SHOW(cudaStreamCreateWithFlags(&stream, 8));
  SHOW(cudaStreamDestroy(nullptr));
  SHOW(cudaEventElapsedTime(&milliseconds, unrecorded, unrecorded));
  SHOW(cudaEventElapsedTime(&milliseconds, untimed, untimed));
  SHOW(cudaDeviceSynchronize());
}
