/* kernellab
op = "conv_pool"
idea = "The same fusion on the Winograd kernel whose weights stay in registers."
parent = "winograd_1d"
include = ["../../conv/winograd/winograd_stationary.cu"]
define = ["POOL", "H_POOLED", "W_POOLED"]
when = [
  "TILES_DOWN % BAND_RUN == 0 and POOL <= 8  # an image must be whole runs of bands",
  "POOLS_EACH <= 4 and not EVICT_FIRST",
]

[derived]
BAND_RUN = "POOL // gcd(POOL, TILE_H)"
LOOPED = "(TILE_W - 1) // 16 * 16 if TILE_W > 32 else 0"  # or the code would outgrow the instruction cache
POOLS_EACH = "ceil_div(GROUPS * W_POOLED, THREADS)"
*/
// A band's rows need not be whole squares. So a block takes a run of bands that are, and a thread carries the maximum
// of an unfinished square from one band into the next.
using real = float;
#include "../../conv/winograd/winograd_line.cuh"

struct Writer {
  float unfinished[POOLS_EACH][TILE_M] = {};

  // A thread turns the sums of POOL columns into a group's pooled outputs.
  template <class Sums>
  __device__ void write(float* y, const Sums& sums, const float* bias, unsigned band) {
    const unsigned top = band % TILES_DOWN * TILE_H;
    y += size_t(band / TILES_DOWN) * (M * H_POOLED * W_POOLED);
#pragma unroll
    for (int turn = 0; turn < POOLS_EACH; ++turn) {
      const unsigned item = turn * THREADS + threadIdx.x;
      if (item >= GROUPS * W_POOLED) break;
      // Where a square is wider than a vector, neighbouring squares would share banks, so neighbours take other groups.
      constexpr bool by_group = POOL * TILE_M > 4;
      const unsigned group = by_group ? item % GROUPS : item / W_POOLED, column = by_group ? item / GROUPS : item % W_POOLED;
      float* corner = y + (group * TILE_M * H_POOLED * W_POOLED + column);
      Line<TILE_H> largest[TILE_M];
      find_largest(largest, sums, group, column * POOL);
#pragma unroll
      for (int i = 0; i < TILE_M; ++i) {
        const int m = group * TILE_M + i;
        if (M % TILE_M && m >= M) break;
        const float shift = BIAS ? bias[m] : -0.0f;  // adding -0 is free
        float& square = unfinished[turn][i];
        constexpr int rows = POOL / BAND_RUN;  // that never straddle two squares
#pragma unroll
        for (int r = 0; r < TILE_H; r += rows) {
          float value = largest[i].at[r];
#pragma unroll
          for (int more = 1; more < rows; ++more)
            if (H_OUT % rows == 0 || top + r + more < H_OUT) value = max(value, largest[i].at[r + more]);
          square = (top + r) % POOL ? max(square, value) : value;
          // An unfinished square is written too, and overwritten later. That costs less than a branch.
          if ((TILES_DOWN - 1) * TILE_H + r < H_OUT || top + r < H_OUT)
            (corner + (top + r) / POOL * W_POOLED)[i * H_POOLED * W_POOLED] = activate(square + shift);
        }
      }
    }
  }

  // Finds the largest output in each row of POOL columns. Past the edge, the last columns are repeated.
  template <class Sums>
  static __device__ void find_largest(Line<TILE_H> (&largest)[TILE_M], const Sums& sums, int group, int left) {
    constexpr int run = POOL % WRITE ? 1 : WRITE;
#pragma unroll
    for (int s = 0; s < POOL; s += run) {
      Line<SIDE> columns[run * TILE_M];
#pragma unroll
      for (int point = 0; point < SIDE; ++point) {
        const auto values = load<run * TILE_M>(sums[point][group][min(left + s, W_OUT - run)]);
#pragma unroll
        for (int i = 0; i < run * TILE_M; ++i) columns[i].at[point] = values.at[i];
      }
#pragma unroll
      for (int i = 0; i < run * TILE_M; ++i) {
        const Line<TILE_H> outputs = from_points(columns[i]);
#pragma unroll
        for (int r = 0; r < TILE_H; ++r)
          largest[i % TILE_M].at[r] = s + i / TILE_M ? max(largest[i % TILE_M].at[r], outputs.at[r]) : outputs.at[r];
      }
    }
  }
};

#include "../../conv/winograd/winograd_stationary.cu"
