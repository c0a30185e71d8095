// The middle kernel of `fft_fitted`. At each frequency, the complex GEMM over the channels comes from three real ones:
//
//   real part = p0 + p1        imaginary part = p0 + p2
//
// With JOINED, one block does all three in a row, through one pipeline, and leaves two planes, not three.
// Without, there are three times as many blocks, which a small layer needs to fill the card.
#pragma once
#include "dependent_launch.cuh"
#include "fft_line.cuh"
#include "register_banks.cuh"
#include "split_sum.cuh"

constexpr int PLANE = M_PADDED * COLUMNS, PLANES = JOINED ? 2 : 3;  // of products, for each frequency

using Sums = real[TILE_ROWS][TILE_COLS];

struct alignas(16) Step {
  real filters[DEPTH][BLOCK_ROWS], spectra[DEPTH][BLOCK_COLS];
};

#ifdef ON_TENSOR_CORES
#include "tensor_points.cuh"
#else
__device__ inline real as_factor(real value) { return value; }
__device__ inline unsigned swizzled(int, unsigned across) { return across; }

__device__ inline void multiply(Sums& sums, const Step& step) {
#pragma unroll
  for (int c = 0; c < DEPTH; ++c) {
    Vector<4> left[TILE_ROWS / 4], right[TILE_COLS / 4];
#pragma unroll
    for (int i = 0; i < TILE_ROWS; i += 4) left[i / 4] = load<4>(&step.filters[c][row_of(i)]);
#pragma unroll
    for (int j = 0; j < TILE_COLS; j += 4) right[j / 4] = load<4>(&step.spectra[c][column_of(j)]);
#pragma unroll
    for (int n = 0; n < TILE_ROWS * TILE_COLS; ++n) {
      const int i = n / TILE_COLS, j = zigzag<TILE_COLS>(n);
      sums[i][j] += left[i / 4].at[i % 4] * right[j / 4].at[swapped(j % 4)];
    }
  }
}
#endif

// Where the operands of product p lie. They are stored in strips as wide as a block, which reads one from end to end.
template <int STRIP, int WIDTH>
__device__ inline int operand_at(int frequency, int p, int c, unsigned across) {
  return (((frequency * (WIDTH / STRIP) + across / STRIP) * 3 + p) * C_PADDED + c) * STRIP + swizzled(c, across % STRIP);
}

__device__ inline int filter_at(int frequency, int p, int c, int m) {
  return operand_at<BLOCK_ROWS, M_PADDED>(frequency, p, c, m);
}

__device__ inline int spectrum_at(int frequency, int p, int c, int image) {
  return operand_at<BLOCK_COLS, COLUMNS>(frequency, p, c, image);
}

// Starts to copy this thread's share of a step's operands, and moves on to the next step's.
template <int WIDTH>
__device__ inline void copy_next(real (&to)[DEPTH][WIDTH], const uint4*& from) {
  constexpr int count = sizeof(to) / sizeof(uint4);
#pragma unroll
  for (int first = 0; first < count; first += THREADS)
    if (first + THREADS <= count || first + threadIdx.x < count)
      copy_async<16>(reinterpret_cast<uint4*>(to) + threadIdx.x + first, from + first);
  from += count;
}

// Undoes write_partial. A thread reads only what it wrote itself.
__device__ inline void read_partial(Sums& sums, const real* corner) {
#pragma unroll
  for (int i = 0; i < TILE_ROWS; ++i)
#pragma unroll
    for (int j = 0; j < TILE_COLS; j += 4) {
      const Vector<4> earlier = load<4>(corner + size_t(row_of(i)) * COLUMNS + column_of(j));
#pragma unroll
      for (int k = 0; k < 4; ++k) sums[i][j + k] = earlier.at[k];
    }
}

// Rows change fastest, so blocks that need the same spectra run together.
__global__ void __launch_bounds__(THREADS, RESIDENT)
multiply_points(real* __restrict__ products, const real* __restrict__ filters, const real* __restrict__ spectra) {
  await_previous_kernel(filters);
  extern __shared__ Step steps[];
  constexpr int blocks_down = M_PADDED / BLOCK_ROWS, count = JOINED ? 3 : 1;
  const int first_m = blockIdx.x % blocks_down * BLOCK_ROWS, column = blockIdx.x / blocks_down * BLOCK_COLS;
  const int frequency = JOINED ? blockIdx.y : blockIdx.y / 3, first_p = JOINED ? 0 : blockIdx.y % 3;
  auto left = reinterpret_cast<const uint4*>(filters + filter_at(frequency, first_p, 0, first_m)) + threadIdx.x;
  auto right = reinterpret_cast<const uint4*>(spectra + spectrum_at(frequency, first_p, 0, column)) + threadIdx.x;
  const auto fetch = [&](int step, Step& to) {
    if (step < count * STEPS) copy_next(to.filters, left), copy_next(to.spectra, right);
    commit_copies();
  };
#pragma unroll
  for (int ahead = 0; ahead < STAGES - 1; ++ahead) fetch(ahead, steps[ahead]);

  real* corner = products + ((frequency * PLANES + first_p) * PLANE + first_m * COLUMNS + column);
  Sums sums = {};
  int full = 0, empty = STAGES - 1;
#pragma unroll 1
  for (int p = 0; p < count; ++p) {
#pragma unroll 1
    for (int step = p * STEPS; step < (p + 1) * STEPS; ++step) {
      wait_for_copies<STAGES - 2>();
      __syncthreads();  // this step has arrived, and everyone has finished the last one
      fetch(step + STAGES - 1, steps[empty]);
      multiply(sums, steps[full]);
      empty = full;
      full = full == STAGES - 1 ? 0 : full + 1;
    }
    // No registers are left for p0, so it waits in the imaginary part's plane.
    write_partial(corner + (JOINED && p != 1 ? PLANE : 0), COLUMNS, sums);
    if (p == 1) read_partial(sums, corner + PLANE);
  }
}

// Where multiply_points leaves the first plane of a frequency, for one output channel and image.
__device__ inline int product_at(int frequency, int m, int image) {
  return frequency * PLANES * PLANE + m * COLUMNS + swapped(image);
}

// The complex product that lies `frequencies` after `first`.
__device__ inline Complex read_product(const real* first, int frequencies) {
  const real* from = first + frequencies * PLANES * PLANE;
  return JOINED ? Complex{from[0], from[PLANE]} : Complex{from[0] + from[PLANE], from[0] + from[2 * PLANE]};
}
