// One step's operands for the kernels that use ldmatrix, in pieces of 16 bytes.
#pragma once
#include "async_copy.cuh"
#include "fragments.cuh"
#include "tensor_layer.cuh"

constexpr int PIECES = DEPTH / 16, TAP_PIECES = PIXEL_BYTES / 16;  // of a step, and of a tap
constexpr int WARPS_DOWN = BLOCK_CHANNELS / (16 * DOWN);
using Sums = WarpSums<DOWN, ACROSS>;

struct Stage {
  uint4 weights[PIECES][BLOCK_CHANNELS];
  uint4 pixels[BLOCK_PIXELS][PIECES + 1];  // one more puts 8 rows in different banks
};

__global__ void pack(float* packed, const real* w) { pack_weights<BLOCK_CHANNELS, DOWN, TAP_PIECES, STEPS * PIECES>(packed, w); }
