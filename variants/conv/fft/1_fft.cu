/* kernellab
op = "conv"
idea = "Fewer multiplications: Fourier-transform whole images, multiply frequency by frequency, and transform back."
parent = "im2col"
supports = ["BIAS", "RELU"]
include = ["tile_product.toml", "transformed.toml"]
when = [
  "STRIDE == 1 and K >= 3  # the transforms compute every position, and a smaller filter has nothing to save",
  "C >= 7  # only many channels repay the transforms",
  "EXTENT <= 32  # an image and its padding on one side must fit in one transform of 32 x 32",
  # Every plane pays for the padding, so tiles must fit the GEMM. The smallest are for small GEMMs only.
  "(BLOCK_ROWS == 32) == (TILE_ROWS == 4) == (M <= 32)",
  "(BLOCK_COLS == 32) == (TILE_COLS == 4) == (B <= 32) and COLUMNS <= max(1.35 * B, round_up(B, 64))",
  "C_PADDED <= max(1.35 * C, round_up(C, 8))",
]

[params]
IMAGES = [16, 32, 8]        # that a block transforms together
BLOCK_ROWS = [128, 64, 32]  # the rest are the GEMM's
BLOCK_COLS = [64, 128, 32]
TILE_ROWS = [8, 16, 4]
TILE_COLS = [8, 4]
DEPTH = [16, 8, 32]
STAGES = [2, 3]

[derived]
# The transform's convolution wraps around, so the zeros after an image also serve as the zeros before it.
EXTENT = "max(H + PAD, W + PAD, H_OUT, W_OUT)"
SIDE = "16 if EXTENT <= 16 else 32"
POINTS = "3 * SIDE * SIDE // 2"  # three real products for each frequency of the half spectrum
PIECES = 1  # a Fourier transform does not magnify the rounding errors of a long sum
COLUMNS = "round_up(B, BLOCK_COLS)"
TRANSFORM_BLOCKS = "ceil_div(B, IMAGES)"
TRANSFORM_THREADS = "IMAGES * SIDE // 2"
TRANSFORM_RESIDENT = "max(1, 2048 // REAL_BYTES // TRANSFORM_THREADS)"  # few, to leave registers
INPUT_BYTES = "IMAGES * (ceil_div(H, 2) * SIDE + 1) * 2 * REAL_BYTES"
OUTPUT_BYTES = "IMAGES * (ceil_div(H_OUT, 2) * SIDE + 1) * 2 * REAL_BYTES"
SAVING = "H_OUT * W_OUT * K * K / POINTS"
*/
// After a Fourier transform, a convolution is one complex multiplication for each frequency, whatever K is.
// A filter's F times an image's X takes three real multiplications, not four:
//
//   p0 = F.im * (X.re + X.im)     p1 = (F.re + F.im) * X.re     p2 = (F.re - F.im) * X.im
//   F * X = (p1 - p0) + i (p2 + p0)
//
// Each of the three is a point: it has a GEMM over the input channels, whose columns are the images. A point's
// matrix is called a plane. The three launches are those of winograd.cu, with whole images for tiles.
#include "fft_image.cuh"
#include "transformed.cuh"

// The first of the three planes of place u in column v.
__device__ inline int plane_of(int u, int v) { return 3 * (u * HALF + v); }

// A thread takes the filter of one output and one input channel.
__global__ void transform_filters(real* __restrict__ filters, const real* __restrict__ w) {
  const int m = blockIdx.x * blockDim.x + threadIdx.x, c = blockIdx.y;
  for_each_factor<+1>(w, m, c, [&](int u, int v, const real* factors) {
    for (int i = 0; i < 3; ++i) filters[((plane_of(u, v) + i) * C_PADDED + c) * M_PADDED + m] = factors[i];
  });
}

__global__ void __launch_bounds__(TRANSFORM_THREADS, TRANSFORM_RESIDENT)
transform_inputs(real* __restrict__ spectra, const real* __restrict__ x, int B) {
  const Line<SIDE> column = forward_column(x, B);
  const int first = blockIdx.x * IMAGES, c = blockIdx.y;
  const int image = threadIdx.x % IMAGES, v = threadIdx.x / IMAGES;
  constexpr int plane = C_PADDED * COLUMNS;
  real* top = spectra + (plane_of(0, v) * plane + c * COLUMNS + first + image);
#pragma unroll
  for (int u = 0; u < SIDE; ++u) {
    real* to = top + plane_of(u, 0) * plane;
    to[0] = column.at[u].re + column.at[u].im;
    to[plane] = column.at[u].re;
    to[2 * plane] = column.at[u].im;
  }
}

__global__ void __launch_bounds__(TRANSFORM_THREADS, TRANSFORM_RESIDENT)
transform_outputs(real* __restrict__ y, const real* __restrict__ products, const real* __restrict__ bias, int B) {
  extern __shared__ Output outputs[];
  const int first = blockIdx.x * IMAGES, m = blockIdx.y;
  const int image = threadIdx.x % IMAGES, v = threadIdx.x / IMAGES;
  const real offset = bias[m];

  constexpr int plane = M_PADDED * COLUMNS;
  const real* top = products + (plane_of(0, v) * plane + m * COLUMNS + first + image);
  Line<SIDE> column;
#pragma unroll
  for (int u = 0; u < SIDE; ++u) {
    const real* from = top + plane_of(u, 0) * plane;
    column.at[u] = {from[plane] - from[0], from[2 * plane] + from[0]};
  }
  invert_columns(outputs, column);

  constexpr int pixels = H_OUT * W_OUT;
  for (int i = threadIdx.x; i < pixels; i += TRANSFORM_THREADS) {
    real* to = y + ((first * M + m) * pixels + i);
    real values[IMAGES];  // all read first, so that no store waits for its own read
#pragma unroll
    for (int b = 0; b < IMAGES; ++b) values[b] = activate(outputs[b].pixel(i) + offset);
#pragma unroll
    for (int b = 0; b < IMAGES; ++b)
      if (first + b < B) to[b * M * pixels] = values[b];
  }
}
