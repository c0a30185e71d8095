/* kernellab
op = "conv_grad_weights"
idea = "For few channels or small groups: a thread keeps whole filters' sums, and reads each window once for all."
parent = "general"
include = ["any_layer.toml"]
coarsening = "SUMS"
when = [
  "GROUP_INPUTS * GROUP_OUTPUTS <= 1024  # with more channels, a matrix product shares its reads better",
  "GROUP_OUTPUTS % TILE_M == 0 and TEAM < 2 * TILES and THREADS % (TEAM * LANES) == 0",
  "round_up(H_OUT, TILE_H) <= 1.15 * H_OUT and round_up(W_OUT, TILE_W) <= 1.2 * W_OUT",
  "SUMS * TILE_H * TILE_W <= 3400 and ROWS * SPAN <= 1024  # the loops over a patch are unrolled",
  "REGISTERS <= 224 and THREADS * REGISTERS <= 65536 and THREADS // LANES * (SUMS + TILE_M) <= 12288",
  "ceil_div(PIXELS, SPLITS * SHARERS) <= 8192  # a longer sum would lose too much to rounding",
  "B * max(C * (H + 2 * PAD_H) * (W + 2 * PAD_W), M * H_OUT * W_OUT) < 2**30  # offsets are 32-bit",
  # The rest leave out what is sure to be slow.
  "TEAM >= min(16, TILES) if NHWC else TEAM <= min(8, GROUP_TILES)",
  "PIXELS < 10**5 or TILE_H * TILE_W >= min(8, H_OUT, W_OUT) or TAPS > 64 or NHWC",
  "WAVES <= 1 or PATCHES >= 2 * SPLITS * SHARERS",
  "WAVES > 0 or 3 * TEAMS >= SMS",
]

[params]
TILE_M = [2, 4, 8, 1, 3]                # a thread's filters
TILE_W = [4, 2, 8, 1]                   # a patch of dy: columns,
TILE_H = [4, 7, 2, 5, 1, 10, 17]        # and rows
TEAM = [4, 8, 2, 3, 6, 1, 32, 16]       # tiles of weights in a block, which share their reads in L1
THREADS = [128, 256, 384, 192, 512]
WAVES = [1, 2, 4, 0]                    # of blocks, which the splits fill; 0 for no split

[derived]
TILE_P = "K_H if TAPS <= 96 else 1"  # a thread's rows of a filter
SUMS = "TILE_M * TILE_P * K_W"
GROUP_TILES = "max(1, GROUP_OUTPUTS // TILE_M) * GROUP_INPUTS * (K_H // TILE_P)"
TILES = "GROUPS * GROUP_TILES"
TEAMS = "ceil_div(TILES, TEAM)"
LANES = "1 if NHWC else 32"  # neighbouring threads that have the same tile
SHARERS = "max(1, THREADS // TEAM)"
PATCHES_DOWN = "ceil_div(H_OUT, TILE_H)"
PATCHES_ACROSS = "ceil_div(W_OUT, TILE_W)"
PATCHES = "B * PATCHES_DOWN * PATCHES_ACROSS"
# The widest vectors that stay aligned, so that each lies wholly in the image or wholly in the padding.
READ_DY = "1 if NHWC else gcd(W_OUT, TILE_W, 16 // REAL_BYTES)"
READ_X = "1 if NHWC else gcd(W, TILE_W * STRIDE_W, 16 // REAL_BYTES)"
BEFORE = "round_up(PAD_W, READ_X)"
ROWS = "(TILE_H - 1) * STRIDE_H + (TILE_P - 1) * DILATION_H + 1"  # the window under a patch
SPAN = "round_up(BEFORE - PAD_W + (TILE_W - 1) * STRIDE_W + (K_W - 1) * DILATION_W + 1, READ_X)"
REGISTERS = "round_up(SUMS + TILE_M * (TILE_H * TILE_W + 1) + 2 * min(SPAN, TILE_W * K_W) + 20, 8)"
RESIDENT = "resident_blocks(THREADS, REGISTERS, 1024 // THREADS)"
SPLITS = "max(1, min(WAVES * SMS * RESIDENT // TEAMS, ceil_div(PATCHES, SHARERS)))"
ADDERS = "min(32, ceil_div(SPLITS, 4))"

[workspace]
partials = { size = "SPLITS * M * (TERMS + 1) if SPLITS > 1 else 1", dtype = "float32" }

[[launch]]
kernel = "grad_weights"
args = ["dw", "dbias", "partials", "dy", "x"]
block = ["THREADS"]
grid = ["TEAMS * SPLITS"]

[[launch]]
kernel = "add_partials"
args = ["dw", "dbias", "partials"]
block = [32, "ADDERS"]
grid = ["ceil_div(M * (TERMS + 1), 32)"]
only_if = "SPLITS > 1"
*/
// `general` reads two values for each multiply-add. Here a thread has a tile of weights: the filters from one input
// channel to TILE_M output channels. It takes patch after patch of dy, with the window of x under it, and each value
// that it reads serves a whole filter. SHARERS threads in each of SPLITS blocks deal out the patches.
#include "any_layer.cuh"
#include "partials.cuh"

struct Tile {
  int m, c, p;  // its first output channel, its input channel within the group, and its first row of the filter

  __device__ Tile(unsigned index)
      : m(index / (K_H / TILE_P * GROUP_INPUTS) * TILE_M), c(index / (K_H / TILE_P) % GROUP_INPUTS), p(index % (K_H / TILE_P)) {}
};

using Sums = float[TILE_M][TILE_P * K_W + 1];  // the last is the bias's

__device__ inline void add_patch(Sums& sums, const Tile tile, unsigned patch, const real* dy, const real* x) {
  const int b = patch / (PATCHES_DOWN * PATCHES_ACROSS);
  const int row = patch / PATCHES_ACROSS % PATCHES_DOWN * TILE_H, column = patch % PATCHES_ACROSS * TILE_W;
  float gradients[TILE_M][TILE_H][TILE_W];
  dy += in_dy(b, tile.m, row, column);
#pragma unroll
  for (int i = 0; i < TILE_M * TILE_H * TILE_W; i += READ_DY) {
    const int m = i / (TILE_H * TILE_W), r = i / TILE_W % TILE_H, s = i % TILE_W;
    const bool exists = (H_OUT % TILE_H == 0 || row + r < H_OUT) && (W_OUT % TILE_W == 0 || column + s < W_OUT);
    read_floats<READ_DY>(&gradients[m][r][s], dy + in_dy(0, m, r, s), exists);
  }

  const int top = row * STRIDE_H + tile.p * DILATION_H - PAD_H, left = column * STRIDE_W - BEFORE;
  x += in_x(b, tile.m / GROUP_OUTPUTS * GROUP_INPUTS + tile.c, top, left);
#pragma unroll
  for (int i = 0; i < ROWS; ++i) {
    float pixels[SPAN];
#pragma unroll
    for (int j = 0; j < SPAN; j += READ_X) {
      // A test vanishes if the first and the last patch both pass it.
      const bool has_row = (TILE_P == K_H && i >= PAD_H && (PATCHES_DOWN - 1) * TILE_H * STRIDE_H + i - PAD_H < H) || unsigned(top + i) < H;
      const bool has_column = (j >= BEFORE && (PATCHES_ACROSS - 1) * TILE_W * STRIDE_W + j - BEFORE < W) || unsigned(left + j) < W;
      read_floats<READ_X>(pixels + j, x + in_x(0, 0, i, j), has_row && has_column);
    }
#pragma unroll
    for (int p = 0; p < TILE_P; ++p) {
      const int down = i - p * DILATION_H, r = down / STRIDE_H;  // the row of the patch that has this row under tap p
      if (down < 0 || down % STRIDE_H || r >= TILE_H) continue;
#pragma unroll
      for (int s = 0; s < TILE_W; ++s)
#pragma unroll
        for (int m = 0; m < TILE_M; ++m) {
          if (p == 0) sums[m][TILE_P * K_W] += gradients[m][r][s];
#pragma unroll
          for (int q = 0; q < K_W; ++q)
            sums[m][p * K_W + q] += gradients[m][r][s] * pixels[BEFORE - PAD_W + s * STRIDE_W + q * DILATION_W];
        }
    }
  }
}

// Adds 32 values over a warp's lanes, and leaves the total of value i in lane i. At each step a lane hands over the
// half of its values that its partner keeps, so there are 31 shuffles in all.
template <int HALF = 16>
__device__ inline float transposed_sum(float (&values)[32]) {
  const bool is_upper = threadIdx.x & HALF;
#pragma unroll
  for (int i = 0; i < HALF; ++i) {
    const float lower = values[i], upper = values[i + HALF];
    values[i] = (is_upper ? upper : lower) + __shfl_xor_sync(~0u, is_upper ? lower : upper, HALF);
  }
  if constexpr (HALF > 1) return transposed_sum<HALF / 2>(values);
  else return values[0];
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
grad_weights(real* dw, real* dbias, float* partials, const real* __restrict__ dy, const real* __restrict__ x) {
  const int first_tile = blockIdx.x % TEAMS * TEAM, split = blockIdx.x / TEAMS;
  const int member = threadIdx.x / LANES % TEAM, crew = threadIdx.x / (LANES * TEAM), lane = threadIdx.x % LANES;
  const Tile tile(min(first_tile + member, TILES - 1));
  Sums sums = {};
#pragma unroll 1
  for (unsigned patch = split * SHARERS + crew * LANES + lane; patch < PATCHES; patch += SPLITS * SHARERS)
    add_patch(sums, tile, patch, dy, x);

  constexpr int each = TILE_P * K_W + 1, count = TILE_M * each, crews = SHARERS / LANES;
  __shared__ float of_crew[crews][TEAM][count];
#pragma unroll
  for (int first = 0; first < count; first += LANES) {
    float values[32] = {};
#pragma unroll
    for (int i = 0; i < LANES; ++i)
      if (first + i < count) values[i] = sums[(first + i) / each][(first + i) % each];
    const float sum = LANES > 1 ? transposed_sum(values) : values[0];
    if (first + lane < count) of_crew[crew][member][first + lane] = sum;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < TEAM * count && first_tile + i / count < TILES; i += THREADS) {
    float sum = 0;
    for (int from = 0; from < crews; ++from) sum += of_crew[from][i / count][i % count];
    const Tile owner(first_tile + i / count);
    const int tap = i % each, term = tap < each - 1 ? owner.c * TAPS + owner.p * K_W + tap : TERMS;
    if (term < TERMS || owner.c + owner.p == 0) Gradients{dw, dbias, partials}.write(split, owner.m + i % count / each, term, sum);
  }
}
