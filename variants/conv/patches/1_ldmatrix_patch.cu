/* kernellab
op = "conv"
idea = "Each pixel is copied once for all its taps, as ldmatrix does the gathering, and the weights go straight to registers."
parent = "ldmatrix_pipelined"
include = ["as_pixels.toml", "gap.toml", "tensor_layer.toml", "warp_tiles.toml", "patch.toml"]
when = [
  "REGISTERS <= 256 and CHUNKS * DEPTH <= 1.1 * round_up(PIXEL_BYTES, 64)",
  "(DOWN * ACROSS >= 24 and THREADS >= 128) or PIXELS * Y_CHANNELS < 2**15 * SMS  # small tiles are for small layers",
]

[params]
BLOCK_PIXELS = [128, 112, 64, 96, 256]
ACROSS = [8, 7, 6, 4]
DEPTH = [192, 128, 64, 256]

[derived]
CHUNKS = "ceil_div(PIXEL_BYTES, DEPTH)"
STEPS = "CHUNKS * TAPS"
UNROLLED = "K_W if K_W * DEPTH <= 1024 else 1"  # taps
PATCH = "round_up(BLOCK_PIXELS + ACROSS % 2 * 8 + 2 * (PAD_H * W + PAD_W), 8)"
BUFFERS = "min(CHUNKS, 2)"
SHARED_BYTES = "(8 + BUFFERS * PATCH) * (DEPTH + 16)"
REGISTERS = "round_up(DOWN * ACROSS * 4 + 12 * DOWN + 5 * ACROSS + 16, 8)"
RESIDENT = "resident_blocks(max(THREADS, 32), REGISTERS, SHARED_LIMIT // SHARED_BYTES, 8)"
*/
// `ldmatrix_pipelined` copies a pixel again for every tap, and all its warps stop at a barrier in every step.
// Here shared memory holds a patch, which serves all the taps. The weights are packed as fragments, and each warp streams its
// own. So a barrier is needed only for a new patch.
#include "async_copy.cuh"
#include "dependent_launch.cuh"
#include "patch.cuh"

constexpr int TAP_PIECES = PIXEL_BYTES / 16, PAIRS = (ACROSS + 1) / 2, WARPS_DOWN = BLOCK_CHANNELS / (16 * DOWN);
using Sums = WarpSums<DOWN, ACROSS>;
using Fragments = uint4[DOWN][32];  // a warp's weights for one slice

// A thread packs one lane's part of a fragment, whose layout is in mma.cuh.
__global__ void pack(float* packed, const real* w) {
  constexpr int IN_WORD = 4 / OPERAND_BYTES;
  const int index = blockIdx.x * BLOCK_CHANNELS + threadIdx.x, fragment = index / 32 % DOWN, slice = index / 32 / DOWN % SLICES;
  const int step = index / (32 * DOWN * SLICES) % STEPS, warp = index / (32 * DOWN * SLICES * STEPS);
  reinterpret_cast<Piece<OPERAND>*>(packed)[index] = piece_of<OPERAND>([&](int i) {
    const int word = i / IN_WORD, output = ((warp * 8 + lane_group()) * DOWN + fragment) * 2 + word % 2;
    const int input = (((step / TAPS * SLICES + slice) * 2 + word / 2) * 4 + lane_member()) * IN_WORD + i % IN_WORD;
    return output < Y_CHANNELS && input < X_CHANNELS ? weight_of(w, output, input, step % TAPS) : 0;
  });
}

__device__ inline void copy_patch(Row* patch, const uint4* x, int first_pixel, int pixels, int chunk) {
  if (chunk < CHUNKS)
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < PATCH * PIECES; i += THREADS) {
      const int pixel = first_pixel - BEFORE + int(i / PIECES), piece = chunk * PIECES + i % PIECES;
      copy_async<16>(&patch[i / PIECES][i % PIECES], x + ((long long)pixel * TAP_PIECES + piece),
                     unsigned(pixel) < pixels && (TAP_PIECES % PIECES == 0 || piece < TAP_PIECES));
    }
  commit_copies();
}

template <class Input>
__global__ void __launch_bounds__(THREADS, RESIDENT)
product(real* y, const Input* x, const float* __restrict__ packed, const real* bias, const real* residual, int pixels) {
  await_previous_kernel(packed, bias);
  extern __shared__ Patches shared[];
  Patches& patches = shared[0];
  const int first_pixel = blockIdx.x / CHANNEL_TILES * BLOCK_PIXELS, warp_row = threadIdx.x / 32 / WARPS_DOWN * 8 * ACROSS;
  const auto fetch = [&](int chunk) { copy_patch(patches.at[chunk % BUFFERS], reinterpret_cast<const uint4*>(x), first_pixel, pixels, chunk); };
  fetch(0), fetch(1);
  patches.clear_zeros();

  // A weight's registers are filled again as soon as they are free, which is nearly two slices ahead of their use.
  const int warp_down = blockIdx.x % CHANNEL_TILES * WARPS_DOWN + threadIdx.x / 32 % WARPS_DOWN, lane = threadIdx.x % 32;
  const Fragments* weights = reinterpret_cast<const Fragments*>(packed) + size_t(warp_down) * (STEPS * SLICES);
  uint4 left[2][DOWN];
#pragma unroll
  for (int i = 0; i < 2 * DOWN; ++i) left[i / DOWN][i % DOWN] = weights[i / DOWN][i % DOWN][lane];

  const LayerOutput output = {y, bias, residual, pixels};
  Sums sums(warp_down * 16 * DOWN, first_pixel + warp_row);
  sums.start(output);
  Gather<PAIRS> gather(first_pixel, warp_row + lane / 16 * 8 + lane % 8, lane / 8 % 2);
  unsigned right[2][4 * PAIRS];
  wait_for_copies<1>();
  __syncthreads();
  gather.aim(patches, 0, 0);
  gather.load(right[0], 0);

  unsigned tap = 0, chunk = 0;
#pragma unroll 1
  for (int step = 0; step < STEPS; step += UNROLLED) {
    constexpr int COUNT = UNROLLED * SLICES;
    const Fragments* next = step + UNROLLED < STEPS ? weights + COUNT : weights;
#pragma unroll
    for (int slice = 0; slice < COUNT; ++slice) {
      if (slice == COUNT - 1) {
        if (tap = tap + UNROLLED < TAPS ? tap + UNROLLED : 0; tap == 0 && chunk + 1 < CHUNKS) {
          wait_for_copies<0>();
          __syncthreads();  // the next patch has arrived, and everyone has loaded all of this one
          fetch(++chunk + 1);
        }
        gather.aim(patches, chunk, tap);
      } else if (slice % SLICES == SLICES - 1) {
        gather.aim(patches, chunk, tap, slice / SLICES + 1);
      }
      gather.load(right[1 - slice % 2], (slice + 1) % SLICES);
      round_words(right[slice % 2]);
#pragma unroll
      for (int i = 0; i < DOWN; ++i) {
        uint4& words = left[slice % 2][i];
        const unsigned fragment[] = {words.x, words.y, words.z, words.w};
#pragma unroll
        for (int n = 0; n < ACROSS; ++n) {
          const int j = i % 2 ? ACROSS - 1 - n : n;
          multiply_fragments<OPERAND>(&sums.at[i][4 * j], fragment, &right[slice % 2][2 * j]);
        }
        words = (slice + 2 < COUNT ? weights : next)[(slice + 2) % COUNT][i][lane];
      }
    }
    weights = next;
  }
  sums.store(output);
}
