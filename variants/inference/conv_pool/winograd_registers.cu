/* kernellab
op = "conv_pool"
idea = "The same fusion on the Winograd kernel that works in registers alone."
parent = "winograd_1d"
include = ["../../conv/winograd/winograd_registers.cu"]
define = ["POOL", "H_POOLED", "W_POOLED"]
when = ["TILE_H % POOL == 0 and TILE_W % POOL == 0 and not EVICT_FIRST"]
*/
using real = float;
#include "../../conv/winograd/winograd_line.cuh"

// Stores the maximum of each POOL x POOL square of one channel of a thread's tile. The bias and ReLU keep the order of
// their inputs, so they can wait until one value in POOL * POOL is left.
__device__ inline void write_pooled(float* channel, const Line<TILE_H> (&outputs)[TILE_W], int top, int left, float shift) {
  constexpr int row_length = TILE_W / POOL, run = W_POOLED % row_length ? 1 : row_length;
  const auto exists = [&](int r, int s) {
    return (H_OUT % TILE_H == 0 || r < H_OUT % TILE_H || top + r < H_OUT) && (W_OUT % TILE_W == 0 || left + s < W_OUT);
  };
  float* corner = channel + (top / POOL * W_POOLED + left / POOL);
#pragma unroll
  for (int r = 0; r < TILE_H; r += POOL)
#pragma unroll
    for (int first = 0; first < TILE_W; first += run * POOL) {
      Vector<run> row;
#pragma unroll
      for (int j = 0, s = first; j < run; ++j, s += POOL) {
        float largest = outputs[s].at[r];
#pragma unroll
        for (int i = 1; i < POOL * POOL; ++i)
          if ((H_OUT % POOL == 0 && W_OUT % POOL == 0) || exists(r + i / POOL, s + i % POOL))
            largest = max(largest, outputs[s + i % POOL].at[r + i / POOL]);
        row.at[j] = activate(largest + shift);
      }
      if (exists(r, first)) store(corner + r / POOL * W_POOLED + first / POOL, row);
    }
}

#include "../../conv/winograd/winograd_registers.cu"
