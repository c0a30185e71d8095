// A hidden dense layer of LeNet-5, for one image and a block of THREADS.
#pragma once
#include "common.cuh"
#include "warp.cuh"

// A thread takes four outputs and every SLICES-th input.
template <int IN, int OUT>
struct Dense {
  static constexpr int SLICES = THREADS / (OUT / 4), ROUNDS = (IN + SLICES - 1) / SLICES;

  __device__ static int input(int round) { return round * SLICES + threadIdx.x / (OUT / 4); }
  __device__ static bool has(int round) { return threadIdx.x < SLICES * (OUT / 4) && input(round) < IN; }
  __device__ static Vector<4> weights(const real* w, int round) {
    return load<4>(w + round * SLICES * OUT + 4 * threadIdx.x);
  }

  // Leaves each slice's sums in `partial`.
  template <class Weights>
  __device__ static void multiply(real* partial, const real* in, Weights weights_of) {
    Vector<4> sum = {};
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round)
      if (has(round)) {
        const Vector<4> w = weights_of(round);
#pragma unroll
        for (int j = 0; j < 4; ++j) sum.at[j] += in[input(round)] * w.at[j];
      }
    store(partial + 4 * threadIdx.x, sum);
    __syncthreads();
  }

  // The whole layer, and its ReLU.
  template <class Weights>
  __device__ static void run(real* out, const real* in, const real* bias, real* partial, Weights weights_of) {
    multiply(partial, in, weights_of);
    if (threadIdx.x < OUT) {
      real total = bias[threadIdx.x];
#pragma unroll
      for (int slice = 0; slice < SLICES; ++slice) total += partial[slice * OUT + threadIdx.x];
      out[threadIdx.x] = activate(total);
    }
    __syncthreads();
  }
};
