/* kernellab
op = "conv"
idea = "Tensor cores for a network's first layer: a pixel's few channels are one lane's share of a fragment."
parent = "ldmatrix"
include = ["as_pixels.toml"]
precision = ["tf32", "fp16", "bf16"]
dtype = ["float32", "float16", "bfloat16"]
supports = ["epilogue"]
define = ["OPERAND_BYTES", "BFLOAT", "BIAS", "RESIDUAL", "ACTIVATION"]
coarsening = "DOWN * ACROSS * 4"
when = [
  "ARCH >= 80 or (ARCH >= 75 and OPERAND_BYTES == 2 and not BFLOAT)  # older cards lack these instructions",
  "C <= 8 and TAPS > 1  # it is for a filter over few channels",
  "max(PIXELS, C * H * W, Y_PLANE * M) < 2**31 - 2**16  # pixels are counted in 32 bits",
  "16 * DOWN <= round_up(M, 16) and THREADS <= 768 and THREADS * REGISTERS <= 65536",
  "SHARED_BYTES <= SHARED_LIMIT",
]

[params]
ROWS = [4, 3, 2, 8, 1] # a block's rows of y, with a warp for each row and group of channels
DOWN = [2, 4, 1]       # a warp's fragments: of 16 channels,
MAX_ACROSS = [8, 4]    # and of 8 pixels

[derived]
TILES_ACROSS = "ceil_div(W_OUT, 8 * MAX_ACROSS)"
TILES_DOWN = "ceil_div(H_OUT, ROWS)"
ACROSS = "ceil_div(W_OUT, 8 * TILES_ACROSS)"
CHANNEL_TILES = "ceil_div(M, 128)"
WARPS_DOWN = "ceil_div(M, 16 * DOWN * CHANNEL_TILES)"
THREADS = "32 * WARPS_DOWN * ROWS"
REGISTERS = "round_up(DOWN * (4 * ACROSS + 4) + 32, 8)"
PLANES = "ceil_div(C * OPERAND_BYTES, 8)"
SLICES = "ceil_div(TAPS, 4) * PLANES"
PATCH_H = "(ROWS - 1) * STRIDE_H + (K_H - 1) * DILATION_H + 1"
PATCH_W = "(8 * ACROSS - 1) * STRIDE_W + (K_W - 1) * DILATION_W + 1"
SHARED_BYTES = "8 * PLANES * PATCH_H * PATCH_W"
RESIDENT = "resident_blocks(THREADS, REGISTERS, SHARED_LIMIT // SHARED_BYTES, 1024 // THREADS, 4)"

[workspace]
packed = { size = "CHANNEL_TILES * WARPS_DOWN * SLICES * DOWN * 32 * 4", dtype = "float32" }

[[prepare]]
kernel = "pack"
args = ["packed", "w"]
block = [32, "DOWN"]
grid = ["SLICES", "CHANNEL_TILES * WARPS_DOWN"]

[[launch]]
kernel = "conv"
args = ["y", "x", "packed", "bias", "residual"]
block = ["THREADS"]
grid = ["B * TILES_DOWN * TILES_ACROSS", "CHANNEL_TILES"]
shared = "SHARED_BYTES"
*/
// Three channels are too few for a copy of 16 bytes, and an im2col tile would hold each pixel many times over. So a
// block keeps its patch of the image in shared memory, with each pixel padded to a cell of 8 bytes. That is just what
// a lane holds of a slice, so a slice is four taps, and a lane reads its fragment straight from the patch. Channels
// that do not fit into one cell lie in further planes. The weights come through L1, already in fragments.
#include "as_pixels.cuh"
#include "dependent_launch.cuh"
#include "fragments.cuh"
#include "warp_sums.cuh"

constexpr Operand OPERAND = operand_of<OPERAND_BYTES, BFLOAT>;
constexpr int CELL = 8 / OPERAND_BYTES;  // channels
using Cell = Aligned<Stored<OPERAND>, CELL>;
using Patch = Cell[PLANES][PATCH_H * PATCH_W];

// [warps' groups of channels][SLICES][DOWN][lanes][the lane's four words].
__global__ void pack(float* packed, const real* w) {
  const int lane = threadIdx.x, slice = blockIdx.x, tap = slice / PLANES * 4 + lane % 4;
  const int index = ((blockIdx.y * SLICES + slice) * DOWN + threadIdx.y) * 32 + lane;
  reinterpret_cast<Piece<OPERAND>*>(packed)[index] = piece_of<OPERAND>([&](int i) {
    const int word = i / (CELL / 2), input = slice % PLANES * CELL + word / 2 * (CELL / 2) + i % (CELL / 2);
    const int output = blockIdx.y * 16 * DOWN + channel_of_row<16 * DOWN, DOWN>(threadIdx.y * 16 + word % 2 * 8 + lane / 4);
    return output < Y_CHANNELS && input < X_CHANNELS && tap < TAPS ? float(w[weight_index(output, input, tap)]) : 0;
  });
}

__device__ inline void load_patch(Patch& patch, const real* __restrict__ image, int top, int left) {
#pragma unroll 8
  for (int first = 0; first < PATCH_H * PATCH_W; first += THREADS) {
    const unsigned i = first + threadIdx.x, row = top + i / PATCH_W, column = left + i % PATCH_W;
    const int pixel = (row * W + column) * (X_PLANE == 1 ? X_CHANNELS : 1);
    Cell cells[PLANES];
#pragma unroll
    for (int c = 0; c < PLANES * CELL; ++c) {
      const real value = c < X_CHANNELS && row < H && column < W ? image[pixel + c * X_PLANE] : real(0);
      cells[c / CELL].at[c % CELL] = as_operand<OPERAND>(value);
    }
#pragma unroll
    for (int plane = 0; plane < PLANES; ++plane)
      if (i < PATCH_H * PATCH_W) patch[plane][i] = cells[plane];
  }
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
conv(real* y, const real* __restrict__ x, const float* __restrict__ packed, const real* bias, const real* residual) {
  await_previous_kernel(packed, bias);
  extern __shared__ Patch patches[];
  const int image = blockIdx.x / (TILES_DOWN * TILES_ACROSS);
  const int first_row = blockIdx.x / TILES_ACROSS % TILES_DOWN * ROWS, first_column = blockIdx.x % TILES_ACROSS * 8 * ACROSS;
  load_patch(*patches, x + size_t(image) * (X_CHANNELS * H * W), first_row * STRIDE_H - PAD_H, first_column * STRIDE_W - PAD_W);
  __syncthreads();

  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, row = warp / WARPS_DOWN;
  if (first_row + row >= H_OUT) return;
  const int group = blockIdx.y * WARPS_DOWN + warp % WARPS_DOWN, row_start = (image * H_OUT + first_row + row) * W_OUT;
  const Output<real, Y_CHANNELS, Y_PLANE, BIAS, RESIDUAL, ACTIVATION> output = {y, bias, residual, row_start + W_OUT};
  WarpSums<DOWN, ACROSS> sums(group * 16 * DOWN, row_start + first_column);
  sums.start(output);

  const uint4* weights = reinterpret_cast<const uint4*>(packed) + group * (SLICES * DOWN * 32) + lane;
  const int corner = row * STRIDE_H * PATCH_W + lane / 4 * STRIDE_W;
#pragma unroll 16
  for (int slice = 0; slice < SLICES; ++slice) {
    const int tap = min(slice / PLANES * 4 + lane % 4, TAPS - 1);  // past the last tap, the weights are zeros
    const Cell* cells = &(*patches)[slice % PLANES][corner + Window::down(tap) * PATCH_W + Window::right(tap)];
    uint4 left[DOWN];
#pragma unroll
    for (int i = 0; i < DOWN; ++i) left[i] = weights[(slice * DOWN + i) * 32];
#pragma unroll
    for (int j = 0; j < ACROSS; ++j) {
      const uint2 right = *reinterpret_cast<const uint2*>(cells + 8 * j * STRIDE_W);
#pragma unroll
      for (int i = 0; i < DOWN; ++i) multiply_fragments<OPERAND>(&sums.at[i][4 * j], &left[i].x, &right.x);
    }
  }
  sums.store(output);
}
