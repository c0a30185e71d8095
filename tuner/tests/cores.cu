// A launch that is long enough to be spread over the cores. The argument says what its last block does besides.
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

constexpr int BLOCKS = 512, THREADS = 32, COUNT = BLOCKS * THREADS, STEPS = 40000;
enum Extra { NOTHING, READS_THE_MIDDLE, READS_THE_START, OVERRUNS, PRINTS, COUNTS };

__global__ void advance(unsigned* state, unsigned* count, int extra) {
  const int at = blockIdx.x * THREADS + threadIdx.x;
  unsigned value = state[at];
  for (int step = 0; step < STEPS; ++step) value = (value ^ value >> 7) * 5 + 1;
  if (at == COUNT - 1) {
    if (extra == READS_THE_MIDDLE) value += state[COUNT / 2];
    if (extra == READS_THE_START) value += state[0];
    if (extra == OVERRUNS) value += state[at + 1];
    if (extra == PRINTS) printf("last\n");
  }
  if (extra == COUNTS && blockIdx.x >= BLOCKS / 2) atomicAdd(count, 1);
  state[at] = value;
}

int main(int, char** words) {
  static unsigned host[COUNT + 1];
  for (int at = 0; at < COUNT; ++at) host[at] = at % 3;
  unsigned *state, *count, expected[3] = {0, 1, 2};
  cudaMalloc(&state, 4 * COUNT), cudaMalloc(&count, 4), cudaMemset(count, 0, 4);
  cudaMemcpy(state, host, 4 * COUNT, cudaMemcpyHostToDevice);
  advance<<<BLOCKS, THREADS>>>(state, count, atoi(words[1]));
  cudaMemcpy(host, state, 4 * COUNT, cudaMemcpyDeviceToHost), cudaMemcpy(host + COUNT, count, 4, cudaMemcpyDeviceToHost);
  for (unsigned& value : expected)
    for (int step = 0; step < STEPS; ++step) value = (value ^ value >> 7) * 5 + 1;
  int wrong = 0;
  for (int at = 0; at < COUNT; ++at) wrong += host[at] != expected[at % 3];
  rusage children;
  getrusage(RUSAGE_CHILDREN, &children);
  printf("wrong %d, counted %u, forked %d\n", wrong, host[COUNT], children.ru_minflt > 0);
}
