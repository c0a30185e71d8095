/* kernellab
op = "conv_grad_weights"
idea = "Narrow groups on tensor cores: ldmatrix transposes both operands, and eight channels share one product."
parent = "windows"
include = ["any_layer.toml"]
coarsening = "4 * PAIRS"
when = [
  "NHWC and REAL_BYTES == 2  # ldmatrix transposes 16-bit values, whose channels are last",
  "ARCH >= 80 or (ARCH >= 75 and not BFLOAT)  # older cards lack these instructions",
  "C == M and C % 8 == 0 and 8 % GROUP_INPUTS == 0  # eight channels must be whole groups",
  "TAPS < 64 and B * C * max(H * W, H_OUT * W_OUT) < 2**31  # the sums must fit in registers, and offsets are 32-bit",
  "C // 8 % WARPS == 0 and ROWS <= H_OUT and SHARED_BYTES <= SHARED_LIMIT and ROWS * W_OUT <= 8192",
  "THREADS <= 1024 and THREADS * REGISTERS <= 65536 and SPLITS * M * (TERMS + 1) < 2**28",
]

[params]
WARPS = [4, 8, 6, 2, 3, 1]  # that have eight channels each,
TEAM = [4, 2, 8, 1]         # and that share their pixels
ROWS = [4, 7, 2, 8, 14, 1]  # of dy, in one band
STAGES = [3, 2, 4]          # bands in shared memory

[derived]
THREADS = "32 * WARPS * TEAM"
PAIRS = "TAPS // 2 + 1"  # of taps, and the bias
TILES = "ceil_div(C, 8 * WARPS)"
BANDS_DOWN = "ceil_div(H_OUT, ROWS)"
BANDS = "B * BANDS_DOWN"
BAND_PIXELS = "round_up(ROWS * W_OUT, 16)"
PATCH_H = "(ROWS - 1) * STRIDE_H + (K_H - 1) * DILATION_H + 1"
PATCH_W = "(W_OUT - 1) * STRIDE_W + (K_W - 1) * DILATION_W + 1"
BAND_BYTES = "(PATCH_H * PATCH_W + BAND_PIXELS) * (WARPS // 2 * 2 + 1) * 16"
SHARED_BYTES = "16 + max(STAGES * BAND_BYTES, TEAM * WARPS * 8 * (TERMS + 1) * 4)"
REGISTERS = "round_up(5 * PAIRS + 32, 8)"
RESIDENT = "resident_blocks(THREADS, REGISTERS, SHARED_LIMIT // (SHARED_BYTES + 1024), 4)"
# No warp adds much more than 8,192 pixels, or it would lose too much to rounding.
SPLITS = "min(BANDS, max(ceil_div(PIXELS, 8192 * TEAM), SMS * RESIDENT // TILES))"
ADDERS = "min(32, ceil_div(SPLITS, 4))"

[workspace]
partials = { size = "SPLITS * M * (TERMS + 1) if SPLITS > 1 else 1", dtype = "float32" }

[[launch]]
kernel = "grad_weights"
args = ["dw", "dbias", "partials", "dy", "x"]
block = ["THREADS"]
grid = ["TILES * SPLITS"]
shared = "SHARED_BYTES"

[[launch]]
kernel = "add_partials"
args = ["dw", "dbias", "partials"]
block = [32, "ADDERS"]
grid = ["ceil_div(M * (TERMS + 1), 32)"]
only_if = "SPLITS > 1"
*/
// A product is sums[two taps, 8 inputs][8 outputs] += x[two taps, 8 inputs][16 pixels] * dy[16 pixels][8 outputs].
// Only the sums within a group are kept: tensor cores are so fast that the rest costs less than reading the operands.
// The bias is one more tap, whose x is always 1.
#include "any_layer.cuh"
#include "async_copy.cuh"
#include "fragments.cuh"
#include "partials.cuh"

constexpr Operand OPERAND = operand_of<2, BFLOAT>;
using Pixel = Piece<OPERAND>[WARPS / 2 * 2 + 1];  // an odd number puts 8 pixels in different banks

struct Band {
  Pixel x[PATCH_H * PATCH_W], dy[BAND_PIXELS];

  // The padding, and the rows past the last, become zeros.
  __device__ void copy(const real* from_dy, const real* from_x, int b, int top, int first_channel) {
    const int piece = threadIdx.x % WARPS, c = first_channel + 8 * piece;
#pragma unroll 4
    for (unsigned i = threadIdx.x / WARPS; i < PATCH_H * PATCH_W; i += 32 * TEAM) {
      const int row = top * STRIDE_H - PAD_H + int(i / PATCH_W), column = int(i % PATCH_W) - PAD_W;
      const bool is_inside = unsigned(row) < H && unsigned(column) < W;
      copy_async<16>(&x[i][piece], from_x + (is_inside ? in_x(b, c, row, column) : 0), is_inside);
    }
    const int pixels = min(ROWS, H_OUT - top) * W_OUT;
#pragma unroll 4
    for (int i = threadIdx.x / WARPS; i < BAND_PIXELS; i += 32 * TEAM)
      copy_async<16>(&dy[i][piece], from_dy + in_dy(b, c, top, min(i, pixels - 1)), i < pixels);
  }
};

struct Shared {
  Piece<OPERAND> ones;
  union {
    Band bands[STAGES];
    float sums[TEAM][8 * WARPS][TERMS + 1];
  };
};

__device__ constexpr int offset_of(int tap) { return tap / K_W * DILATION_H * PATCH_W + tap % K_W * DILATION_W; }

__device__ inline void multiply(float (&sums)[PAIRS][4], const Band& band, const Piece<OPERAND>& ones) {
  const unsigned warp = threadIdx.x / 32 % WARPS, lane = threadIdx.x % 32, is_second = lane / 8 % 2;
#pragma unroll 1
  for (int first = threadIdx.x / 32 / WARPS * 16; first < BAND_PIXELS; first += TEAM * 16) {
    unsigned left[4], right[4];
    load_transposed_matrices(right, &band.dy[first + lane % 16][warp]);
    const unsigned pixel = min(first + lane / 16 * 8 + lane % 8, ROWS * W_OUT - 1u);
    const Pixel* window = band.x + pixel / W_OUT * (STRIDE_H * PATCH_W) + pixel % W_OUT * STRIDE_W;
#pragma unroll
    for (int pair = 0; pair < PAIRS; ++pair) {
      const int offset = is_second ? offset_of(2 * pair + 1) : offset_of(2 * pair);
      load_transposed_matrices(left, pair < PAIRS - 1 || 2 * pair + is_second < TAPS ? &window[offset][warp] : &ones);
      multiply_fragments<OPERAND>(sums[pair], left, right);
    }
  }
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
grad_weights(real* dw, real* dbias, float* partials, const real* __restrict__ dy, const real* __restrict__ x) {
  extern __shared__ Shared blocks[];
  Shared& shared = blocks[0];
  const int split = blockIdx.x / TILES, first_channel = blockIdx.x % TILES * 8 * WARPS;
  const int first = size_t(split) * BANDS / SPLITS, last = size_t(split + 1) * BANDS / SPLITS;
  const auto fetch = [&](int band) {
    if (band < last) shared.bands[band % STAGES].copy(dy, x, band / BANDS_DOWN, band % BANDS_DOWN * ROWS, first_channel);
    commit_copies();
  };
#pragma unroll
  for (int ahead = 0; ahead < STAGES - 1; ++ahead) fetch(first + ahead);
  if (threadIdx.x == 0) shared.ones = piece_of<OPERAND>([](int) { return 1.f; });

  float sums[PAIRS][4] = {};
#pragma unroll 1
  for (int band = first; band < last; ++band) {
    wait_for_copies<STAGES - 2>();
    __syncthreads();  // this band has arrived, and everyone has finished the last one
    fetch(band + STAGES - 1);
    multiply(sums, shared.bands[band % STAGES], shared.ones);
  }

  __syncthreads();  // the sums take the bands' place
#pragma unroll
  for (int i = 0; i < 2 * (TAPS + 1); ++i) {
    const int tap = i / 2, input = lane_group(), output = 2 * lane_member() + i % 2, warp = threadIdx.x / 32;
    if (tap < TAPS ? input / GROUP_INPUTS == output / GROUP_INPUTS : input == 0)
      shared.sums[warp / WARPS][warp % WARPS * 8 + output][tap < TAPS ? input % GROUP_INPUTS * TAPS + tap : TERMS] = sums[i / 4][i % 4];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < 8 * WARPS * (TERMS + 1); i += THREADS) {
    const int m = i / (TERMS + 1), term = i % (TERMS + 1);
    float total = 0;
#pragma unroll
    for (int member = 0; member < TEAM; ++member) total += shared.sums[member][m][term];
    Gradients{dw, dbias, partials}.write(split, first_channel + m, term, total);
  }
}
