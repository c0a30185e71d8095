/* kernellab
op = "conv"
idea = "Transforms no larger than the image needs, and all three real products of a frequency in one block."
parent = "fft"
algorithm = "fast"
saving = "SAVING"
supports = ["epilogue"]
include = ["tile_product.toml"]
define = ["C", "H", "W", "M", "K", "PAD", "H_OUT", "W_OUT", "RELU", "RESIDUAL", "ACTIVATION"]
when = [
  "STRIDE == 1 and K >= 2  # the transforms compute every position, and a single tap has nothing to save",
  "C >= 7  # only many channels repay the transforms",
  "EXTENT <= 32  # an image and its padding on one side must fit in one transform of 32 x 32",
  # Every plane pays for the padding, so tiles must fit the GEMM. The smallest are for small GEMMs only.
  "(BLOCK_ROWS == 32) == (TILE_ROWS == 4) == (M <= 32)",
  "(BLOCK_COLS == 32) == (TILE_COLS == 4) == (B <= 32) and COLUMNS <= max(1.35 * B, round_up(B, 64))",
  "C_PADDED <= max(1.35 * C, round_up(C, 8)) and M_PADDED <= max(1.35 * M, round_up(M, 64))",
  "TILE_ROWS * TILE_COLS <= 96  # more sums leave room for too few warps",
  "POINTS * max(C_PADDED * COLUMNS, M_PADDED * COLUMNS, C_PADDED * M_PADDED) < 2**30  # the workspaces' limit",
  "max(INPUT_BYTES, OUTPUT_BYTES) <= SHARED_LIMIT  # a block's pixels must fit in shared memory",
  "M <= 65535  # the grid has a row for each output channel",
]

[params]
IMAGES = [16, 32, 8]  # that a block transforms together
BLOCK_ROWS = [128, 64, 32, 96, 192]  # the rest are the GEMM's
BLOCK_COLS = [64, 128, 32]
TILE_ROWS = [8, 16, 4, 12]
TILE_COLS = [8, 4]
DEPTH = [16, 8, 32]
STAGES = [3, 2]
JOINED = [0, 1]  # whether one block does all three products of a frequency

[derived]
# The transform's convolution wraps around, so the zeros after an image also serve as the zeros before it.
EXTENT = "max(H + PAD, W + PAD, H_OUT, W_OUT)"
SIDE = "round_up(EXTENT, 2)"
POINTS = "3 * SIDE * SIDE // 2"  # three real products for each frequency of the half spectrum
STEPS = "ceil_div(C, DEPTH)"
C_PADDED = "STEPS * DEPTH"
M_PADDED = "round_up(M, BLOCK_ROWS)"
COLUMNS = "round_up(B, BLOCK_COLS)"
TRANSFORM_BLOCKS = "ceil_div(B, IMAGES)"
TRANSFORM_THREADS = "IMAGES * SIDE // 2"
TRANSFORM_RESIDENT = "max(1, 2048 // REAL_BYTES // TRANSFORM_THREADS)"  # few, to leave registers
INPUT_BYTES = "IMAGES * (ceil_div(H, 2) * SIDE + 1) * 2 * REAL_BYTES"
OUTPUT_BYTES = "IMAGES * (ceil_div(H_OUT, 2) * SIDE + 1) * 2 * REAL_BYTES"
SAVING = "H_OUT * W_OUT * K * K / POINTS"

[workspace]
filters = "POINTS * C_PADDED * M_PADDED"
spectra = "POINTS * C_PADDED * COLUMNS"
products = "(SIDE * SIDE if JOINED else POINTS) * M_PADDED * COLUMNS"

[loads]  # for each multiply-add of the direct convolution
global = "(1 / BLOCK_ROWS + 1 / BLOCK_COLS + 1 / C) / SAVING"
shared = "(1 / TILE_ROWS + 1 / TILE_COLS) / 4 / SAVING"

[[prepare]]
kernel = "transform_filters"
args = ["filters", "w"]
block = [32]
grid = ["M_PADDED // 32", "C_PADDED"]

[[launch]]
kernel = "transform_inputs"
args = ["spectra", "x", "B"]
block = ["TRANSFORM_THREADS"]
grid = ["TRANSFORM_BLOCKS", "C_PADDED"]
shared = "INPUT_BYTES"

[[launch]]
kernel = "multiply_points"
args = ["products", "filters", "spectra"]
block = ["THREADS"]
grid = ["M_PADDED // BLOCK_ROWS * (COLUMNS // BLOCK_COLS)", "POINTS // 3 if JOINED else POINTS"]
shared = "SHARED_BYTES"

[[launch]]
kernel = "transform_outputs"
args = ["y", "products", "bias", "residual", "B"]
block = ["TRANSFORM_THREADS"]
grid = ["TRANSFORM_BLOCKS", "M"]
shared = "OUTPUT_BYTES"
*/
// `fft` rounds an image up to 16 x 16 or 32 x 32, and pays three GEMMs for every frequency of that. Here the side
// is any even number: a 13 x 13 image with its padding takes 14 x 14, and a quarter of the multiplications go.
//
// The signs differ from `fft`, so that both parts of a product start from the same p0:
//
//   p0 = F.im * (X.re - X.im)     p1 = (F.re - F.im) * X.re     p2 = (F.re + F.im) * X.im
//   F * X = (p0 + p1) + i (p0 + p2)
#include "complex_product.cuh"
#include "dependent_launch.cuh"
#include "epilogue.cuh"
#include "fft_image.cuh"

// The number of place u in column v.
__device__ inline int frequency_of(int u, int v) { return u * HALF + v; }

// A thread takes the filter of one output and one input channel.
__global__ void transform_filters(real* __restrict__ filters, const real* __restrict__ w) {
  const int m = blockIdx.x * blockDim.x + threadIdx.x, c = blockIdx.y;
  for_each_factor<-1>(w, m, c, [&](int u, int v, const real* factors) {
    for (int i = 0; i < 3; ++i) filters[filter_at(frequency_of(u, v), i, c, m)] = as_factor(factors[i]);
  });
}

__global__ void __launch_bounds__(TRANSFORM_THREADS, TRANSFORM_RESIDENT)
transform_inputs(real* __restrict__ spectra, const real* __restrict__ x, int B) {
  await_previous_kernel();
  const Line<SIDE> column = forward_column(x, B);
  const int first = blockIdx.x * IMAGES, c = blockIdx.y;
  const int image = threadIdx.x % IMAGES, v = threadIdx.x / IMAGES;
  real* top = spectra + spectrum_at(frequency_of(0, v), 0, c, first + image);
#pragma unroll
  for (int u = 0; u < SIDE; ++u) {
    const Complex z = column.at[u];
    const real factors[3] = {z.re - z.im, z.re, z.im};
#pragma unroll
    for (int i = 0; i < 3; ++i) top[spectrum_at(frequency_of(u, 0), i, 0, 0)] = as_factor(factors[i]);
  }
}

__global__ void __launch_bounds__(TRANSFORM_THREADS, TRANSFORM_RESIDENT)
transform_outputs(real* __restrict__ y, const real* __restrict__ products, const real* __restrict__ bias,
                  const real* __restrict__ residual, int B) {
  await_previous_kernel(nullptr, bias);
  extern __shared__ Output outputs[];
  const int first = blockIdx.x * IMAGES, m = blockIdx.y;
  const int image = threadIdx.x % IMAGES, v = threadIdx.x / IMAGES;
  const real offset = bias[m];

  const real* top = products + product_at(frequency_of(0, v), m, first + image);
  Line<SIDE> column;
#pragma unroll
  for (int u = 0; u < SIDE; ++u) column.at[u] = read_product(top, frequency_of(u, 0));
  invert_columns(outputs, column);

  constexpr int pixels = H_OUT * W_OUT;
  for (int i = threadIdx.x; i < pixels; i += TRANSFORM_THREADS) {
    const int at = (first * M + m) * pixels + i;
    real values[IMAGES];  // all read first, so that no store waits for its own read
#pragma unroll
    for (int b = 0; b < IMAGES; ++b) {
      values[b] = outputs[b].pixel(i) + offset;
      if (RESIDUAL && first + b < B) values[b] += (residual + at)[b * M * pixels];
    }
#pragma unroll
    for (int b = 0; b < IMAGES; ++b)
      if (first + b < B) (y + at)[b * M * pixels] = activate<ACTIVATION>(values[b]);
  }
}
