/* kernellab
op = "conv"
idea = "Fragments are loaded a slice ahead, also across the barrier, so that the tensor cores never wait for them."
parent = "ldmatrix"
include = ["as_pixels.toml", "gap.toml", "tensor_layer.toml", "warp_tiles.toml", "ldmatrix_product.toml"]
when = [
  "TAPS <= 32 and X_PIXELS * PIXEL_BYTES < 2**34  # a window's taps are the bits of a word, and its offset is 32-bit",
  "STAGES >= 3 and REGISTERS <= 256",
]

[params]
BLOCK_PIXELS = [128, 96, 64, 32, 192, 256]
ACROSS = [8, 6, 4, 2]
STAGES = [4, 3, 5]

[derived]
WINDOWS = "BLOCK_PIXELS * DEPTH // (16 * max(THREADS, 32))"  # that a thread copies from
REGISTERS = "round_up(DOWN * ACROSS * 4 + 8 * DOWN + 4 * ACROSS + 2 * WINDOWS + 32, 8)"
BLOCKS_AT_ONCE = "resident_blocks(max(THREADS, 32), REGISTERS, SHARED_LIMIT // SHARED_BYTES, 4)"
*/
// In `ldmatrix`, every warp stops at the barrier, and then waits for its first fragments. Here the barrier comes
// before a step's last slice, whose fragments are in registers already and keep the tensor cores busy meanwhile.
#include "dependent_launch.cuh"
#include "ldmatrix_stage.cuh"

struct Fragments {
  unsigned left[DOWN][4], right[2 * ACROSS];

  __device__ void load(const Stage& stage, int piece) {
    const int lane = threadIdx.x % 32, warp_down = threadIdx.x / 32 % WARPS_DOWN, warp_across = threadIdx.x / 32 / WARPS_DOWN;
#pragma unroll
    for (int i = 0; i < DOWN; ++i)
      load_matrices(left[i], &stage.weights[piece + lane / 16][(i * WARPS_DOWN + warp_down) * 16 + lane % 16]);
#pragma unroll
    for (int j = 0; j < ACROSS; j += 2)
      load_matrices(&right[2 * j], &stage.pixels[(warp_across * ACROSS + j + lane / 16) * 8 + lane % 8][piece + lane / 8 % 2]);
  }

  // The order is a zigzag, so each product shares an operand with the last.
  __device__ void multiply(Sums& sums) {
    round_words(right);
#pragma unroll
    for (int n = 0; n < DOWN * ACROSS; ++n) {
      const int j = n / DOWN, i = j % 2 ? DOWN - 1 - n % DOWN : n % DOWN;
      multiply_fragments<OPERAND>(&sums.at[i][4 * j], left[i], &right[2 * j]);
    }
  }
};

// A thread copies the same piece of the same few windows at every step, so it works out once where each window
// starts, and which of its taps are inside the image. Past the last pixel it repeats that one.
struct Gather {
  static constexpr int AT_ONCE = THREADS / PIECES;
  const int piece = threadIdx.x % PIECES, row = threadIdx.x / PIECES;
  int starts[WINDOWS];
  unsigned inside[WINDOWS] = {};

  __device__ Gather(int first_pixel, int pixels) {
#pragma unroll
    for (int j = 0; j < WINDOWS; ++j) {
      const Window window(min(first_pixel + j * AT_ONCE + row, pixels - 1));
      starts[j] = window.pixel_of_x(0) * TAP_PIECES;
#pragma unroll
      for (int tap = 0; tap < TAPS; ++tap) inside[j] |= unsigned(window.has(tap)) << tap;
    }
  }

  __device__ void copy(Stage& stage, const uint4* x, unsigned step) const {
    const unsigned k = step * PIECES + piece, tap = TAP_PIECES % PIECES ? k / TAP_PIECES : step * PIECES / TAP_PIECES;
    const uint4* from = x + (Window(0).pixel_of_x(tap) - Window(0).pixel_of_x(0) - int(tap)) * TAP_PIECES + k;
    const unsigned bit = tap < TAPS ? 1u << tap : 0;
#pragma unroll
    for (int j = 0; j < WINDOWS; ++j) copy_async<16>(&stage.pixels[j * AT_ONCE + row][piece], from + starts[j], inside[j] & bit);
  }
};

template <class Input>
__global__ void __launch_bounds__(THREADS, BLOCKS_AT_ONCE)
product(real* y, const Input* x, const float* packed, const real* bias, const real* residual, int pixels) {
  await_previous_kernel(packed, bias);
  extern __shared__ Stage stages[];
  const int channel_tile = blockIdx.x % CHANNEL_TILES, first_pixel = blockIdx.x / CHANNEL_TILES * BLOCK_PIXELS;
  const Gather gather(first_pixel, pixels);
  // Past the last step it repeats that one, which is cheaper than a branch among the products.
  const auto fetch_weights = [&](unsigned step, Stage& stage) {
    constexpr int count = PIECES * BLOCK_CHANNELS;
    const uint4* weights = reinterpret_cast<const uint4*>(packed) + size_t(channel_tile * STEPS + min(step, STEPS - 1)) * count;
#pragma unroll
    for (int first = 0; first < count; first += THREADS)
      if (const int i = first + threadIdx.x; count % THREADS == 0 || i < count) copy_async<16>(&stage.weights[0][0] + i, weights + i);
  };
  const auto fetch_pixels = [&](unsigned step, Stage& stage) {
    gather.copy(stage, reinterpret_cast<const uint4*>(x), step);
    commit_copies();
  };
#pragma unroll
  for (int step = 0; step < STAGES - 1; ++step) fetch_weights(step, stages[step]), fetch_pixels(step, stages[step]);

  const LayerOutput output = {y, bias, residual, pixels};
  const int warp_down = threadIdx.x / 32 % WARPS_DOWN, warp_across = threadIdx.x / 32 / WARPS_DOWN;
  Sums sums(channel_tile * BLOCK_CHANNELS + warp_down * 16 * DOWN, first_pixel + warp_across * 8 * ACROSS);
  sums.start(output);

  constexpr int SLICES = PIECES / 2;
  Fragments fragments[2];
  wait_for_copies<STAGES - 2>();
  __syncthreads();
  fragments[0].load(stages[0], 0);
  int full = 0, empty = STAGES - 1;
#pragma unroll 1
  for (unsigned step = 0; step < STEPS; ++step) {
    const int next = full == STAGES - 1 ? 0 : full + 1;
#pragma unroll
    for (int slice = 0; slice < SLICES - 1; ++slice) {
      fragments[1 - slice % 2].load(stages[full], 2 * slice + 2);
      if (slice == 0) fetch_weights(step + STAGES - 1, stages[empty]);
      if (slice == SLICES / 2 - 1) fetch_pixels(step + STAGES - 1, stages[empty]);
      fragments[slice % 2].multiply(sums);
    }
    wait_for_copies<STAGES - 2>();
    __syncthreads();  // the next step has arrived, and everyone has loaded all of this one
    fragments[0].load(stages[next], 0);
    fragments[1].multiply(sums);
    empty = full;
    full = next;
  }
  wait_for_copies<0>();
  sums.store(output);
}
