/* kernellab
op = "relu"
idea = "One kind of instruction, over and over. Its result is multiplied by a zero that the compiler cannot see."
when = ["COUNT % BLOCK == 0"]

[params]
KIND = [
  "multiply_add", "integers", "wide_integers", "divide", "divide_by_same", "divide_wide", "divide_floats", "exponential",
  "convert", "halves", "doubles", "shuffle", "barrier", "diverge", "local_array", "shared_load", "shared_store",
  "shared_atomic", "constant_load", "cached_load", "global_atomic",
]
BLOCK = [256, 32, 1024]
SPREAD = [1, 0, 4, 32]  # words between neighbouring threads
ROUNDS = [64, 8]

[workspace]
sums = "(BLOCK + SPREAD) * 32 + ROUNDS"

[[launch]]
kernel = "repeat"
args = ["y", "x", "sums", "ROUNDS", "0"]
block = ["BLOCK"]
grid = ["COUNT // BLOCK"]
clear = ["sums"]
*/
#include <cuda_fp16.h>

enum Kind {
  multiply_add, integers, wide_integers, divide, divide_by_same, divide_wide, divide_floats, exponential, convert, halves, doubles,
  shuffle, barrier, diverge, local_array, shared_load, shared_store, shared_atomic, constant_load, cached_load, global_atomic
};
__constant__ float table[1024 + 64];

__global__ void __launch_bounds__(BLOCK) repeat(float* y, const float* x, float* sums, int rounds, int zero) {
  __shared__ int words[1024 + 64];
  const int i = blockIdx.x * BLOCK + threadIdx.x, place = threadIdx.x % 32 * SPREAD;
  float value = x[i], own[16] = {};
  double precise = value;
  __half small = value;
  int whole = i;
  long long wide = i;
  if (KIND == shared_load || KIND == shared_atomic) {
    for (int word = threadIdx.x; word < 32 * SPREAD + 64; word += BLOCK) words[word] = word;
    __syncthreads();
  }
  volatile int* const mine = words + threadIdx.x;
#pragma unroll 8
  for (int round = 0; round < rounds; ++round) {
    if (KIND == multiply_add) value = fmaf(fmaf(fmaf(fmaf(value, .5f, 1), .5f, 2), .5f, 3), .5f, 4);
    if (KIND == integers) whole = max((whole ^ round) + (whole >> 3), zero) | (whole & 9);
    if (KIND == wide_integers) wide += (wide ^ round) << 2;
    if (KIND == divide) whole = (whole + i) / (round + 2 + zero);
    if (KIND == divide_by_same) whole = (whole + i) / (zero + 7) + whole % (zero + 7);
    if (KIND == divide_wide) wide = (wide + i) / (zero + 7LL);
    if (KIND == divide_floats) value = (value + 3) / (value + 5);
    if (KIND == exponential) value = __expf(-value);
    if (KIND == convert) whole = int(whole * .75f) + round;
    if (KIND == halves) small = __hfma(small, __half(.5f), __half(value *= .9f));
    if (KIND == doubles) precise = fma(fma(precise, .5, 1.), .5, 2.);
    if (KIND == shuffle) value = .5f * value + .25f * __shfl_xor_sync(~0u, value, 1);
    if (KIND == barrier) __syncthreads(), value = fmaf(value, .5f, 1);
    if (KIND == diverge)
      for (int turn = 0; turn < (i + round) % 4 + zero; ++turn) value = fmaf(value, .5f, 1);
    if (KIND == local_array) own[(round + zero) & 15] += value;
    if (KIND == shared_load) whole += words[place + round];
    if (KIND == shared_store) *mine = round;
    if (KIND == shared_atomic) atomicAdd(&words[place + round], whole);
    if (KIND == constant_load) value += table[place + round];
    if (KIND == cached_load) value += x[place + round];
    if (KIND == global_atomic) atomicAdd(&sums[(blockIdx.x % BLOCK) * 32 + place + round], 1.f);
  }
  if (KIND == local_array) value = own[zero];
  y[i] = fmaxf(x[i], 0) + zero * (value + float(precise) + float(small) + whole + int(wide));
}
