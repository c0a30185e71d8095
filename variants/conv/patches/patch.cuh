// A patch is DEPTH bytes of a block's pixels, and of those around them, in shared memory. Each lane tells ldmatrix where
// one row is, so a tap only moves the lanes' addresses. A lane whose tap is outside the image points at zeros.
#pragma once
#include "fragments.cuh"
#include "tensor_layer.cuh"

constexpr int PIECES = DEPTH / 16, SLICES = DEPTH / 32;
constexpr int BEFORE = PAD_H * W + PAD_W;  // pixels of the patch, before the block's first
using Row = uint4[PIECES + 1];             // one more puts 8 rows in different banks

struct Patches {
  Row zeros[8];  // as many, so that each lane stays in the banks that it would have had
  Row at[BUFFERS][PATCH];

  __device__ void clear_zeros() {
    for (int i = threadIdx.x; i < 8 * PIECES; i += THREADS) zeros[i / PIECES][i % PIECES] = {};
  }
};

// The rows that this lane names: `Count` pixels that are 16 apart, and one of a slice's two pieces.
template <int Count>
struct Gather {
  const int first_row, piece;
  unsigned inside[Count] = {};
  const uint4* rows[Count];

  __device__ Gather(int first_pixel, int first_row, int piece) : first_row(first_row), piece(piece) {
#pragma unroll
    for (int j = 0; j < Count; ++j) {
      const Window window(first_pixel + first_row + 16 * j);
#pragma unroll
      for (int tap = 0; tap < TAPS; ++tap) inside[j] |= unsigned(window.has(tap)) << tap;
    }
  }

  // Aims at a tap, or at one that is `further` to its right.
  __device__ void aim(const Patches& patches, unsigned turn, unsigned tap, int further = 0) {
    const unsigned row = first_row + Window::down(tap) * W + Window::right(tap) + Window::right(further);
#pragma unroll
    for (int j = 0; j < Count; ++j)
      rows[j] = (inside[j] >> tap & 1 << further ? patches.at[turn % BUFFERS][row + 16 * j] : patches.zeros[row % 8]) + piece;
  }

  __device__ void load(unsigned (&words)[4 * Count], int slice) const {
#pragma unroll
    for (int j = 0; j < Count; ++j) load_matrices(&words[4 * j], rows[j] + 2 * slice);
  }
};
