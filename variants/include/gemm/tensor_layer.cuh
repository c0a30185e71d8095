// A layer as tensor cores see it: y[pixel][output channel] = sum over taps and input channels of x * w. A dense layer
// is the case of one tap, with a row of x for each pixel. The operation's as_pixels.cuh says where x and w lie.
//
// The kernels copy 16 bytes of a pixel's channels at a time, so they want NHWC operands. Any other input goes through
// `reorder` first, which is part of the time.
#pragma once
#include "as_pixels.cuh"
#include "dependent_launch.cuh"
#include "layer_output.cuh"

constexpr Operand OPERAND = operand_of<OPERAND_BYTES, BFLOAT>;

// A block turns 128 bytes of 128 pixels round in shared memory, so that a warp both reads and writes whole lines.
__device__ inline void reorder_planes(float* __restrict__ reordered, const real* __restrict__ x, int pixels) {
  __shared__ Piece<OPERAND> tile[128][8 + 1];  // one more puts 8 pixels in different banks
  const unsigned first = blockIdx.x * 128, pixel = min(first + threadIdx.x % 128, pixels - 1);
  const real* from = x + size_t(pixel / X_PLANE) * (X_CHANNELS * X_PLANE) + pixel % X_PLANE;
#pragma unroll
  for (int turn = 0; turn < 4; ++turn) {
    const int piece = threadIdx.x / 128 * 4 + turn;
    tile[threadIdx.x % 128][piece] = piece_of<OPERAND>([&](int i) {
      const int channel = (blockIdx.y * 8 + piece) * (16 / OPERAND_BYTES) + i;
      return X_CHANNELS * OPERAND_BYTES % 128 == 0 || channel < X_CHANNELS ? float(from[channel * X_PLANE]) : 0;
    });
  }
  __syncthreads();
#pragma unroll
  for (int turn = 0; turn < 4; ++turn)
    if (const unsigned row = turn * 32 + threadIdx.x / 8, piece = blockIdx.y * 8 + threadIdx.x % 8; first + row < pixels && piece < PIXEL_BYTES / 16)
      reinterpret_cast<Piece<OPERAND>*>(reordered)[size_t(first + row) * (PIXEL_BYTES / 16) + piece] = tile[row][threadIdx.x % 8];
}

// Where channels are last already, two neighbouring threads fill a 32-byte sector. They do up to four sectors.
__global__ void reorder(float* __restrict__ reordered, const real* __restrict__ x, int pixels) {
  await_previous_kernel();
  if constexpr (X_PLANE > 1) return reorder_planes(reordered, x, pixels);
  const unsigned pixel = blockIdx.x * 128 + threadIdx.x / 2;
  if (pixel >= pixels) return;
  const real* from = x + size_t(pixel) * X_CHANNELS;
  Piece<OPERAND> pieces[4];
  const auto byte_of = [](int sector) { return blockIdx.y * 128 + sector * 32 + threadIdx.x % 2 * 16; };
#pragma unroll
  for (int sector = 0; sector < 4; ++sector)
    pieces[sector] = piece_of<OPERAND>([&](int i) {
      const int channel = byte_of(sector) / OPERAND_BYTES + i;
      return channel < X_CHANNELS ? float(from[channel]) : 0;
    });
#pragma unroll
  for (int sector = 0; sector < 4; ++sector)
    if (byte_of(sector) < PIXEL_BYTES)
      reinterpret_cast<Piece<OPERAND>*>(reordered)[(size_t(pixel) * PIXEL_BYTES + byte_of(sector)) / 16] = pieces[sector];
}

// The packed weights were rounded to tf32, and so was a reordered x. Otherwise that is left to do here.
template <int Count>
__device__ inline void round_words(unsigned (&words)[Count]) {
  if constexpr (OPERAND == Operand::tf32 && !REORDERS) {
#pragma unroll
    for (unsigned& word : words) word = __float_as_uint(round_to<OPERAND>(__uint_as_float(word)));
  }
}

// Packs the weights as [tiles of channels][Pieces of the sum][BlockChannels rows][16 bytes], with a thread for each
// 16 bytes. Each tap is padded with zeros to `TapPieces`.
template <int BlockChannels, int Down, int TapPieces, int Pieces>
__device__ inline void pack_weights(float* packed, const real* w) {
  const int index = blockIdx.x * BlockChannels + threadIdx.x, piece = blockIdx.x % Pieces, tap = piece / TapPieces;
  const int output = blockIdx.x / Pieces * BlockChannels + channel_of_row<BlockChannels, Down>(threadIdx.x);
  reinterpret_cast<Piece<OPERAND>*>(packed)[index] = piece_of<OPERAND>([&](int i) {
    const int input = piece % TapPieces * (16 / OPERAND_BYTES) + i;
    return output < Y_CHANNELS && input < X_CHANNELS && tap < TAPS ? weight_of(w, output, input, tap) : 0;
  });
}
