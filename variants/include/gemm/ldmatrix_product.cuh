// Implicit GEMM for Turing, Ampere and Ada. Both operands lie in shared memory as the tensor cores want them, so they
// get there by copies of 16 bytes, called pieces, and from there into fragments by ldmatrix, 512 bytes at a time.
#pragma once
#include "dependent_launch.cuh"
#include "ldmatrix_stage.cuh"

__device__ inline void multiply(Sums& sums, const Stage& stage, int warp_down, int warp_across) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int piece = 0; piece < PIECES; piece += 2) {
    unsigned left[DOWN][4], right[2 * ACROSS];
#pragma unroll
    for (int i = 0; i < DOWN; ++i)
      load_matrices(left[i], &stage.weights[piece + lane / 16][(i * WARPS_DOWN + warp_down) * 16 + lane % 16]);
#pragma unroll
    for (int j = 0; j < ACROSS; j += 2)
      load_matrices(&right[2 * j], &stage.pixels[(warp_across * ACROSS + j + lane / 16) * 8 + lane % 8][piece + lane / 8 % 2]);
    round_words(right);
#pragma unroll
    for (int j = 0; j < ACROSS; ++j)
#pragma unroll
      for (int i = 0; i < DOWN; ++i) multiply_fragments<OPERAND>(&sums.at[i][4 * j], left[i], &right[2 * j]);
  }
}

template <class Input>
__global__ void __launch_bounds__(THREADS, RESIDENT)
product(real* y, const Input* x, const float* packed, const real* bias, const real* residual, int pixels) {
  await_previous_kernel(packed, bias);
  extern __shared__ Stage stages[];
  const int channel_tile = blockIdx.x % CHANNEL_TILES, first_pixel = blockIdx.x / CHANNEL_TILES * BLOCK_PIXELS;

  // A thread copies the same piece of the same few windows at every step. Past the last pixel it repeats that one.
  constexpr int AT_ONCE = THREADS / PIECES;
  const int piece = threadIdx.x % PIECES, row = threadIdx.x / PIECES;
  Window windows[BLOCK_PIXELS / AT_ONCE];
#pragma unroll
  for (int j = 0; j < BLOCK_PIXELS / AT_ONCE; ++j) windows[j] = Window(min(first_pixel + j * AT_ONCE + row, pixels - 1));

  const auto fetch = [&](unsigned step) {
    if (step < STEPS) {
      Stage& stage = stages[step % STAGES];
      constexpr int count = PIECES * BLOCK_CHANNELS;
      const uint4* weights = reinterpret_cast<const uint4*>(packed) + size_t(channel_tile * STEPS + step) * count;
#pragma unroll
      for (int first = 0; first < count; first += THREADS)
        if (const int i = first + threadIdx.x; count % THREADS == 0 || i < count) copy_async<16>(&stage.weights[0][0] + i, weights + i);

      const unsigned k = step * PIECES + piece, tap = TAP_PIECES % PIECES ? k / TAP_PIECES : step * PIECES / TAP_PIECES;
      const uint4* channels = reinterpret_cast<const uint4*>(x) + (k - tap * TAP_PIECES);
#pragma unroll
      for (int j = 0; j < BLOCK_PIXELS / AT_ONCE; ++j)
        copy_async<16>(&stage.pixels[j * AT_ONCE + row][piece], channels + (long long)windows[j].pixel_of_x(tap) * TAP_PIECES,
                       tap < TAPS && windows[j].has(tap));
    }
    commit_copies();  // even an empty group, so that the wait below always counts the same
  };
#pragma unroll
  for (int step = 0; step < STAGES - 1; ++step) fetch(step);

  const LayerOutput output = {y, bias, residual, pixels};
  const int warp_down = threadIdx.x / 32 % WARPS_DOWN, warp_across = threadIdx.x / 32 / WARPS_DOWN;
  Sums sums(channel_tile * BLOCK_CHANNELS + warp_down * 16 * DOWN, first_pixel + warp_across * 8 * ACROSS);
  sums.start(output);
#pragma unroll 1
  for (unsigned step = 0; step < STEPS; ++step) {
    wait_for_copies<STAGES - 2>();
    __syncthreads();  // this step has arrived, and everyone has finished the last one
    fetch(step + STAGES - 1);
    multiply(sums, stages[step % STAGES], warp_down, warp_across);
  }
  sums.store(output);
}
