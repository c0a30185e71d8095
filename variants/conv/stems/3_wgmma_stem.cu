/* kernellab
op = "conv"
idea = "The first layer by wgmma, whose descriptors walk over the patch itself, so that no thread loads a fragment."
parent = "stem"
include = ["as_pixels.toml"]
precision = ["tf32", "fp16", "bf16"]
dtype = ["float32", "float16", "bfloat16"]
supports = ["epilogue"]
define = ["OPERAND_BYTES", "BFLOAT", "BIAS", "RESIDUAL", "ACTIVATION", "K_H"]
coarsening = "BLOCK_CHANNELS // 2"
when = [
  "ARCH == 90  # only Hopper has wgmma",
  "C <= 4 and TAPS > 1 and DILATION_H * DILATION_W == 1  # it is for a plain filter over few channels",
  "max(PIXELS, C * H * W, Y_PLANE * M) < 2**31 - 2**16  # pixels are counted in 32 bits",
  "ROUNDS <= 16 and SLICES <= 128 and WARPGROUPS * 128 * (BLOCK_CHANNELS // 2 + ROUNDS * SPAN * C + 32) <= 65536",
  "SHARED_BYTES <= SHARED_LIMIT and STRIDE_H * PHASES * PITCH < 2**14",
]

[params]
WARPGROUPS = [4, 3, 5, 6, 8, 2]
MAX_CHANNELS = [128, 64, 32]

[derived]
CHANNEL_TILES = "ceil_div(M, MAX_CHANNELS)"
BLOCK_CHANNELS = "round_up(ceil_div(M, CHANNEL_TILES), 64 // REAL_BYTES)"
TILES_DOWN = "ceil_div(H_OUT, 8)"
TILES_ACROSS = "ceil_div(W_OUT, 8)"
TILES = "B * TILES_DOWN * TILES_ACROSS"
SPAN = "4 // OPERAND_BYTES"  # pixels in a piece
ROW_PIECES = "ceil_div(K_W, SPAN)"
SLICES = "ceil_div(K_H * ROW_PIECES, 2)"
PHASES = "STRIDE_W // gcd(SPAN, STRIDE_W)"
PITCH = "8 + (ROW_PIECES - 1) * SPAN // STRIDE_W"
ROUNDS = "ceil_div((7 * STRIDE_H + K_H) * PHASES * PITCH, 128)"  # a thread's pieces of the patch
SHARED_BYTES = "SLICES * BLOCK_CHANNELS * 32 + WARPGROUPS * ROUNDS * 2048 + 16"

[workspace]
packed = { size = "CHANNEL_TILES * SLICES * BLOCK_CHANNELS * 8", dtype = "float32" }

[[prepare]]
kernel = "pack"
args = ["packed", "w"]
block = ["BLOCK_CHANNELS"]
grid = ["2 * SLICES", "CHANNEL_TILES"]

[[launch]]
kernel = "conv"
args = ["y", "x", "packed", "bias", "residual", "PIXELS", "TILES"]
block = ["128 * WARPGROUPS"]
grid = ["min(TILES, max(1, SMS // CHANNEL_TILES))", "CHANNEL_TILES"]
shared = "SHARED_BYTES"
*/
// Here pixels are the rows of the product: a warpgroup takes a tile of 8 x 8, and all the block's channels. It stores
// its patch in pieces of 16 bytes, each SPAN pixels of four channels, as [row][column % stride][column / stride]. One
// tap of 8 neighbouring windows is then 8 neighbouring pieces, which is a core matrix, and any other tap is just
// another address. The weights stay in shared memory, and each warpgroup goes from tile to tile at its own pace.
#include "as_pixels.cuh"
#include "dependent_launch.cuh"
#include "hopper/tma.cuh"
#include "hopper/wgmma.cuh"
#include "warp_sums.cuh"

constexpr Operand OPERAND = operand_of<OPERAND_BYTES, BFLOAT>;
constexpr int PIECES = K_H * ROW_PIECES, PHASE_COLUMNS = STRIDE_W / PHASES;
constexpr int RUN = 16 / sizeof(real);  // a lane's neighbouring channels

struct Shared {
  Piece<OPERAND> weights[2 * SLICES][BLOCK_CHANNELS], patches[WARPGROUPS][ROUNDS * 128];
  Barrier has_weights;
};

// Where a piece of the first window lies in the patch. A slice that lacks a second piece repeats the first.
__device__ constexpr int place_of(int piece) {
  if (piece == PIECES) --piece;
  const int column = piece % ROW_PIECES * SPAN;
  return (piece / ROW_PIECES * PHASES + column % STRIDE_W / PHASE_COLUMNS) * PITCH + column / STRIDE_W;
}

// The piece that is the i-th of the sum. Within a slice, a descriptor can only step forwards.
__device__ constexpr int piece_at(int i) { return place_of(i | 1) < place_of(i & ~1) ? i ^ 1 : i; }

// A lane holds two of every 8 columns. The channels are packed so that its columns make runs of RUN.
__global__ void pack(float* packed, const real* w) {
  const int piece = piece_at(blockIdx.x), n = threadIdx.x % (4 * RUN);
  const int output = blockIdx.y * BLOCK_CHANNELS + threadIdx.x - n + n % 8 / 2 * RUN + n / 8 * 2 + n % 2;
  const int index = (blockIdx.y * 2 * SLICES + blockIdx.x) * BLOCK_CHANNELS + threadIdx.x;
  reinterpret_cast<Piece<OPERAND>*>(packed)[index] = piece_of<OPERAND>([&](int i) {
    const int input = i % 4, column = piece % ROW_PIECES * SPAN + i / 4;
    const bool exists = output < Y_CHANNELS && input < X_CHANNELS && column < K_W && piece < PIECES;
    return exists ? float(w[weight_index(output, input, piece / ROW_PIECES * K_W + column)]) : 0;
  });
}

struct Tile {
  int image, row, column;
  __device__ Tile(unsigned index)
      : image(index / (TILES_DOWN * TILES_ACROSS)), row(index / TILES_ACROSS % TILES_DOWN * 8), column(index % TILES_ACROSS * 8) {}
};

// A thread's share of a patch, on its way from global to shared memory.
struct Share {
  real values[ROUNDS][SPAN][4] = {};

  __device__ void load(const real* __restrict__ x, Tile tile) {
    const real* image = x + size_t(tile.image) * (X_CHANNELS * H * W);
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
      const unsigned i = round * 128 + threadIdx.x % 128;
      const int row = tile.row * STRIDE_H - PAD_H + i / (PHASES * PITCH);
      const int column = (tile.column + i % PITCH) * STRIDE_W - PAD_W + i / PITCH % PHASES * PHASE_COLUMNS;
      constexpr int next_pixel = X_PLANE == 1 ? X_CHANNELS : 1;
      const real* first = image + (row * W + column) * next_pixel;
#pragma unroll
      for (int p = 0; p < SPAN; ++p)
#pragma unroll
        for (int c = 0; c < X_CHANNELS; ++c)
          values[round][p][c] = unsigned(row) < H && unsigned(column + p) < W ? first[p * next_pixel + c * X_PLANE] : real(0);
    }
  }

  __device__ void store(Piece<OPERAND>* patch) const {
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
      Piece<OPERAND> piece;
#pragma unroll
      for (int i = 0; i < 4 * SPAN; ++i) piece.at[i] = as_operand<OPERAND>(values[round][i / 4][i % 4]);
      patch[round * 128 + threadIdx.x % 128] = piece;
    }
  }
};

__global__ void __launch_bounds__(128 * WARPGROUPS, 1)
conv(real* y, const real* __restrict__ x, const float* packed, const real* bias, const real* residual, int pixels, int tiles) {
  await_previous_kernel(packed, bias);
  extern __shared__ Shared blocks[];
  auto& [weights, patches, has_weights] = *blocks;
  if (threadIdx.x == 0) {
    has_weights.init(1);
    publish_barriers();
    has_weights.arrive_and_expect(sizeof(weights));
    copy_bytes(weights, packed + blockIdx.y * (sizeof(weights) / 4), sizeof(weights), has_weights);
  }
  const int group = warpgroup(), lane = threadIdx.x % 32, first_tile = group * gridDim.x + blockIdx.x;
  Share share;
  if (first_tile < tiles) share.load(x, first_tile);
  __syncthreads();
  has_weights.wait(0);

  const Output<real, Y_CHANNELS, Y_PLANE, BIAS, RESIDUAL, ACTIVATION> output = {y, bias, residual, pixels};
  const int first_channel = blockIdx.y * BLOCK_CHANNELS + lane % 4 * RUN;
  for (int index = first_tile; index < tiles; index += WARPGROUPS * gridDim.x) {
    sync_warpgroup(group);  // all four warps have finished with the last patch
    share.store(patches[group]);
    publish_stores();
    sync_warpgroup(group);

    float sums[1][BLOCK_CHANNELS / 2] = {};
    pin_registers(sums);
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < 2 * SLICES; i += 2) {
      const int first = place_of(piece_at(i)), second = place_of(piece_at(i + 1));
      const auto windows = descriptor(patches[group], 16 * (second - first), 16 * STRIDE_H * PHASES * PITCH, 0) + first;
      Wgmma<BLOCK_CHANNELS>::start<OPERAND>(sums[0], windows, plain_descriptor<BLOCK_CHANNELS>(weights) + i * BLOCK_CHANNELS);
    }
    wgmma_commit();
    share.load(x, min(index + WARPGROUPS * gridDim.x, tiles - 1));
    wgmma_wait<0>();
    pin_registers(sums);

    // A warp has two rows of the tile, and a lane one pixel in each.
    const Tile tile(index);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = tile.row + threadIdx.x % 128 / 32 * 2 + half, column = tile.column + lane / 4;
      const int pixel = row < H_OUT && column < W_OUT ? (tile.image * H_OUT + row) * W_OUT + column : pixels;
#pragma unroll
      for (int n = 0; n < BLOCK_CHANNELS; n += 4 * RUN) {
        auto run = output.addends<RUN>(pixel, first_channel + n);
#pragma unroll
        for (int i = 0; i < RUN; ++i) run.at[i] += sums[0][n / 2 + i / 2 * 4 + half * 2 + i % 2];
        output.store(pixel, first_channel + n, run);
      }
    }
  }
}
