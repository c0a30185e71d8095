// The header's parameters, put into the library's templates: all that the wgmma kernels of a layer share.
#pragma once
#include "pixel_maps.cuh"
#include "tensor_layer.cuh"
#include "tile.cuh"

using Tile = WarpgroupTile<OPERAND, BLOCK_CHANNELS, BLOCK_PIXELS, DOWN, DEPTH, TAPS, PIXEL_BYTES>;
using Stage = Tile::Stage;

__global__ void pack(float* packed, const real* w) {
  pack_weights<BLOCK_CHANNELS, DOWN, Tile::STEPS_OF_TAP * DEPTH / 16, STEPS * DEPTH / 16>(packed, w);
}

// Channels change fastest, so blocks that run together read the same pixels. A cluster that shares its weights has
// one index, and its blocks take neighbouring pixels.
__device__ inline Tile tile_at(unsigned index, int rank = 0) {
  return {int(index % CHANNEL_TILES * BLOCK_CHANNELS), int(index / CHANNEL_TILES * SHARING + rank) * BLOCK_PIXELS};
}

__device__ inline void copy_pixels(Stage& stage, const TensorMap& map, Tile tile, unsigned step, Barrier& barrier) {
  constexpr int channels = DEPTH / (REORDERS ? 4 : sizeof(real));  // the reordered copy is mapped as words
  copy_pixels(stage.pixels, map, Window(tile.first_pixel), step / Tile::STEPS_OF_TAP, step % Tile::STEPS_OF_TAP * channels, barrier);
}

__device__ inline void copy_weights(Stage& stage, const float* packed, Tile tile, int step, Barrier& barrier) {
  copy_bytes(stage.weights, tile.weights(packed, step), Tile::weight_bytes(step), barrier);
}
