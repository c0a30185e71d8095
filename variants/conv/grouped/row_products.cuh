// The inner loop of `grouped_mma` and `depthwise_mma`. Both see one row of the filter as a small matrix, so
//
//   sum[r] = the sum over p and step of pixels(r * STRIDE_H + p * DILATION_H, step) * filter[p][step]
//
// where each `pixels` is 16 x 16 and each `filter` 16 x 8. mma.cuh shows which values of them a lane holds.
#pragma once
#include "as_floats.cuh"
#include "async_copy.cuh"
#include "fragments.cuh"
#include "mma.cuh"

// A warp's matrices, which are stored as [K_H][STEPS][lane][4]: each lane reads its fragment in one load.
struct Filter {
  static constexpr int SIZE = K_H * STEPS * 128;
  Aligned<unsigned, 2> at[K_H][STEPS];

  __device__ explicit Filter(const real* packed) {
    const auto* fragments = reinterpret_cast<const Aligned<unsigned, 2>*>(packed) + threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < K_H * STEPS; ++i) at[i / STEPS][i % STEPS] = fragments[i * 32];
  }

  // A block stores them so. `weight(p, k, n)` is row k and column n of the matrix for filter row p.
  template <class Weight>
  __device__ static void pack(real* packed, Weight weight) {
    for (int i = threadIdx.x; i < SIZE; i += blockDim.x) {
      const int step = i / 128 % STEPS, lane = i / 4 % 32;
      packed[i] = weight(i / (128 * STEPS), step * 16 + i % 4 / 2 * 8 + lane % 4 * 2 + i % 2, lane / 4);
    }
  }
};

// `pixels(i, step)` is an address in shared memory: that of row lane % 16 of the matrix, from column lane / 16 * 8 on.
// Each matrix is loaded once, for all the rows that it is under.
template <class Pixels>
__device__ inline void add_rows(float (&sum)[TILE_H][4], const Filter& filter, Pixels pixels) {
#pragma unroll
  for (int i = 0; i < (TILE_H - 1) * STRIDE_H + REACH_H; ++i)
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      unsigned left[4];
      load_matrices(left, pixels(i, step));
#pragma unroll
      for (int r = 0; r < TILE_H; ++r) {
        const int below = i - r * STRIDE_H;
        if (below >= 0 && below < REACH_H && below % DILATION_H == 0)
          multiply_fragments<operand_of<2, BFLOAT>>(sum[r], left, filter.at[below / DILATION_H][step].at);
      }
    }
}

template <int COUNT>
__device__ inline void copy_elements(real* to, const real* from) {
  using Pairs = Aligned<unsigned, COUNT / 2>;
  *reinterpret_cast<Pairs*>(to) = *reinterpret_cast<const Pairs*>(from);
}
