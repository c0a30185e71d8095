// Host code with and without the waits that it needs. The argument picks a scenario, and a second one mends it.
// Comments mark the two lines of each race.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

constexpr int COUNT = 4096, BYTES = COUNT * sizeof(float), HALF = COUNT / 2;
__constant__ float factor;
__managed__ float answer;

__global__ void add(float* values, int step = 1) { values[(blockIdx.x * 64 + threadIdx.x) * step] += 1; }
__global__ void scale(float* to, const float* from) { to[threadIdx.x] = factor * from[threadIdx.x]; }
__global__ void count(float* sum) { atomicAdd(sum, 1); }
__global__ void count_answer() { atomicAdd(&answer, 1); }
__global__ void set_flag(volatile float* flag) { *flag = 1; }

int main(int arguments, char** words) {
  const std::string scenario = words[1];
  const bool mended = arguments > 2;
  static float pageable[COUNT];
  float *a, *b, *pinned, *managed, two = 2;
  cudaStream_t one, other, apart;
  cudaEvent_t event;
  cudaStreamCreate(&one), cudaStreamCreate(&other), cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking);
  cudaEventCreate(&event);
  cudaMalloc(&a, BYTES), cudaMalloc(&b, BYTES), cudaMallocHost(&pinned, BYTES), cudaMallocManaged(&managed, BYTES);
  for (int i = 0; i < COUNT; ++i) pinned[i] = managed[i] = i;
  cudaMemset(a, 0, BYTES), cudaMemset(b, 0, BYTES), cudaDeviceSynchronize();

  if (scenario == "two-streams") {
    cudaMemcpyAsync(a, pinned, BYTES, cudaMemcpyHostToDevice, one);  // two-streams
    if (mended) cudaEventRecord(event, one), cudaStreamWaitEvent(other, event);
    add<<<1, 64, 0, other>>>(a);  // two-streams
  } else if (scenario == "early-event") {
    if (!mended) cudaEventRecord(event, one);
    add<<<1, 64, 0, one>>>(a);  // early-event
    if (mended) cudaEventRecord(event, one);
    cudaStreamWaitEvent(other, event);
    add<<<1, 64, 0, other>>>(a);  // early-event
  } else if (scenario == "non-blocking") {
    add<<<1, 64, 0, mended ? one : apart>>>(a);              // non-blocking
    cudaMemcpy(pageable, a, BYTES, cudaMemcpyDeviceToHost);  // non-blocking
  } else if (scenario == "memset") {
    cudaMemset(a, 0, BYTES);                   // memset
    count<<<1, 1, 0, mended ? one : apart>>>(a);  // memset
  } else if (scenario == "overlapping-chunks") {
    add<<<HALF / 64, 64, 0, one>>>(a);                           // overlapping-chunks
    add<<<HALF / 64, 64, 0, other>>>(a + HALF - (mended ? 0 : 1));  // overlapping-chunks
  } else if (scenario == "interleaved") {
    add<<<4, 64, 0, one>>>(a, 2);                      // interleaved
    add<<<4, 64, 0, other>>>(a + (mended ? 1 : 2), 2);  // interleaved
  } else if (scenario == "constant") {
    scale<<<1, 64, 0, one>>>(b, a);  // constant
    cudaMemcpyToSymbolAsync(factor, &two, 4, 0, cudaMemcpyHostToDevice, mended ? one : other);  // constant
  } else if (scenario == "reads-pinned") {
    cudaMemcpyAsync(pinned, a, 40, cudaMemcpyDeviceToHost, one);
    cudaMemcpyAsync(pinned + 10, a + 10, 40, cudaMemcpyDeviceToHost, other);  // reads-pinned
    cudaStreamSynchronize(one);
    pinned[0] += pinned[9];  // on the same page, and finished
    if (mended) cudaStreamSynchronize(other);
    printf("%g\n", pinned[10]);  // reads-pinned
  } else if (scenario == "refills-pinned") {
    cudaMemcpyAsync(a, pinned, BYTES, cudaMemcpyHostToDevice, one);  // refills-pinned
    printf("%g\n", pinned[7]);
    if (mended) cudaEventRecord(event, one), cudaEventSynchronize(event);
    pinned[7] = 0;  // refills-pinned
  } else if (scenario == "registered") {
    cudaHostRegister(pageable, BYTES, 0);
    cudaMemcpyAsync(pageable, a, BYTES, cudaMemcpyDeviceToHost, one);  // registered
    if (mended) cudaMemcpy(&two, b, 4, cudaMemcpyDeviceToHost);  // the default stream waits for `one`
    printf("%g\n", pageable[HALF]);  // registered
  } else if (scenario == "managed") {
    count<<<1, 32>>>(managed);  // managed
    if (mended) while (cudaStreamQuery(0)) {}
    printf("%g\n", managed[0]);  // managed
  } else if (scenario == "managed-variable") {
    count_answer<<<1, 32>>>();  // managed-variable
    if (mended) cudaFree(b);
    printf("%g\n", answer);  // managed-variable
  } else if (scenario == "early-free") {
    cudaMallocAsync(&b, BYTES, one);
    cudaMemsetAsync(b, 0, BYTES, one);        // early-free
    cudaFreeAsync(b, mended ? one : other);  // early-free
  } else if (scenario == "other-weights") {
    cudaMemcpyAsync(a, pinned, 256, cudaMemcpyHostToDevice, one);  // other-weights
    cudaMemcpyAsync(a, pinned + !mended, 256, cudaMemcpyHostToDevice, other);  // other-weights
    scale<<<1, 64, 0, one>>>(b, a), scale<<<1, 64, 0, other>>>(b + 64, a);
  } else if (scenario == "shared-sum") {
    count<<<1, 1, 0, one>>>(a);  // shared-sum
    if (mended) count<<<1, 1, 0, other>>>(a);
    else add<<<1, 1, 0, other>>>(a);  // shared-sum
  } else if (scenario == "flag") {
    if (mended) set_flag<<<1, 1>>>(pinned);
    else add<<<1, 1>>>(pinned);               // flag
    while (!*(volatile float*)pinned) {}  // flag
  } else if (scenario == "pageable") {
    add<<<1, 64, 0, one>>>(a);
    cudaMemcpyAsync(pageable, a, BYTES, cudaMemcpyDeviceToHost, one);  // it returns only when it is done
    add<<<1, 64, 0, apart>>>(a);
  }
  cudaDeviceSynchronize();
}
