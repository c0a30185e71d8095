// Calls `work(i)` once for each i under `count`. Neighbouring threads take neighbouring elements.
#pragma once

template <class Work>
__device__ inline void for_each_element(int count, Work work) {
#pragma unroll
  for (int round = 0; round < PER_THREAD; ++round) {
    const int i = (blockIdx.x * PER_THREAD + round) * BLOCK + threadIdx.x;
    if (i < count) work(i);
  }
}
