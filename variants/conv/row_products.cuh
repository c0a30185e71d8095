// The inner loop of `grouped_mma` and `depthwise_mma`. Both see one row of the filter as a small matrix, so
//
//   sum[r] = the sum over p and step of pixels(r * STRIDE_H + p * DILATION_H, step) * filter[p][step]
//
// where each `pixels` is 16 x 16 and each `filter` 16 x 8. mma.cuh shows which values of them a lane holds.
#pragma once
#include "as_floats.cuh"
#include "async_copy.cuh"
#include "mma.cuh"

// Lane i names row i % 16 of a 16 x 16 matrix: its first 8 values if i < 16, and otherwise its last 8.
__device__ inline void load_left(unsigned (&left)[4], const real* from_shared) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(left[0]), "=r"(left[1]), "=r"(left[2]), "=r"(left[3])
               : "r"(unsigned(__cvta_generic_to_shared(from_shared))) : "memory");
}

__device__ inline void multiply(float (&sum)[4], const unsigned (&left)[4], const unsigned (&right)[2]) {
#if BFLOAT
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
#else
  mma_16x8x16(sum, left, right);
#endif
}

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

// `pixels(i, step)` is this lane's address for load_left. Each is loaded once, for all the rows that it is under.
template <class Pixels>
__device__ inline void add_rows(float (&sum)[TILE_H][4], const Filter& filter, Pixels pixels) {
#pragma unroll
  for (int i = 0; i < (TILE_H - 1) * STRIDE_H + REACH_H; ++i)
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      unsigned left[4];
      load_left(left, pixels(i, step));
#pragma unroll
      for (int r = 0; r < TILE_H; ++r) {
        const int below = i - r * STRIDE_H;
        if (below >= 0 && below < REACH_H && below % DILATION_H == 0)
          multiply(sum[r], left, filter.at[below / DILATION_H][step].at);
      }
    }
}

template <int COUNT>
__device__ inline void copy_elements(real* to, const real* from) {
  using Pairs = Aligned<unsigned, COUNT / 2>;
  *reinterpret_cast<Pairs*>(to) = *reinterpret_cast<const Pairs*>(from);
}
