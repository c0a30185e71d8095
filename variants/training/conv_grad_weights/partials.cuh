// The sum over pixels is split SPLITS ways, and a second kernel adds the parts. It does so in a fixed order, and
// with no atomics, so the result repeats bit for bit.
#pragma once

struct Gradients {
  real *dw, *dbias;
  float* partials;  // [split][output channel][term], where the term after the last is the bias

  __device__ void write_total(int m, int term, float total) const {
    (term < TERMS ? dw[m * TERMS + term] : dbias[m]) = real(total);
  }

  __device__ void write(int split, int m, int term, float sum) const {
    if (SPLITS == 1) write_total(m, term, sum);
    else partials[(split * M + m) * (TERMS + 1) + term] = sum;
  }
};

// A block takes 32 weights, and ADDERS threads share the parts of each.
__global__ void add_partials(real* dw, real* dbias, float* partials) {
  constexpr int count = M * (TERMS + 1);
  __shared__ float sums[ADDERS][32];
  const int i = blockIdx.x * 32 + threadIdx.x;
  float sum = 0;
  if (i < count)
#pragma unroll 16
    for (int split = threadIdx.y; split < SPLITS; split += ADDERS) sum += partials[split * count + i];
  sums[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y > 0 || i >= count) return;
  for (int adder = 1; adder < ADDERS; ++adder) sum += sums[adder][threadIdx.x];
  Gradients{dw, dbias}.write_total(i / (TERMS + 1), i % (TERMS + 1), sum);
}
