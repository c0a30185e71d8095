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
#include "fft_line.cuh"
#include "transformed.cuh"

// Transforming the rows leaves HALF columns, since each row has a half spectrum. Transforming column v then
// leaves SIDE places u. This is the first of the three planes of that place.
//
// Column 0 is special: it holds two real columns, the rows' frequencies 0 and HALF, and becomes their two
// half spectra.
__device__ inline int plane_of(int u, int v) { return 3 * (u * HALF + v); }

// One image in shared memory, where a pair of rows is transformed in place. As pixels, the upper row is the real
// part and the lower row the imaginary part. As frequencies, the upper row's half spectrum comes first.
template <int ROWS, int WIDTH>
struct Picture {
  static constexpr int PAIRS = (ROWS + 1) / 2;
  Complex pairs[PAIRS][SIDE];
  Complex gap;  // neighbouring threads take neighbouring images, which this puts in different banks

  __device__ Complex& frequency(int row, int v) { return pairs[row / 2][row % 2 * HALF + v]; }
  __device__ real& pixel(unsigned i) {
    const unsigned row = i / WIDTH;
    return reinterpret_cast<real*>(&pairs[row / 2][i % WIDTH])[row % 2];
  }
};

// What a filter multiplies frequency (u, v) by. The exponent is positive because the filter is not flipped.
// The shift by PAD and the inverse transform's scale are included, so they cost nothing later.
__device__ inline Complex response(const real* taps, int u, int v) {
  double re = 0, im = 0;
  for (int i = 0; i < K * K; ++i) {
    const int k = (u * (i / K - PAD) + v * (i % K - PAD)) & (SIDE - 1);
    // Not from a static Circle: NVRTC 13.0 leaves such a table all zeros, without a word.
    const double angle = PI * k / HALF;
    re += taps[i] * cos(angle);
    im += taps[i] * sin(angle);
  }
  return {real(re / (SIDE * SIDE)), real(im / (SIDE * SIDE))};
}

// A thread takes the filter of one output and one input channel.
__global__ void transform_filters(real* __restrict__ filters, const real* __restrict__ w) {
  const int m = blockIdx.x * blockDim.x + threadIdx.x, c = blockIdx.y;
#pragma unroll 1
  for (int place = 0; place < SIDE * HALF; ++place) {
    const int u = place / HALF, v = place % HALF;
    real factors[3] = {};
    if (m < M && c < C) {
      const real* taps = w + size_t(m * C + c) * K * K;
      const int down = v > 0 ? u : u % HALF, across = v > 0 ? v : u / HALF * HALF;  // the place's frequency
      const Complex f = response(taps, down, across);
      if (v == 0 && down == 0)  // two real frequencies share the place, and each has a real factor of its own
        factors[1] = f.re, factors[2] = response(taps, HALF, across).re;
      else
        factors[0] = f.im, factors[1] = f.re + f.im, factors[2] = f.re - f.im;
    }
    for (int i = 0; i < 3; ++i) filters[((plane_of(u, v) + i) * C_PADDED + c) * M_PADDED + m] = factors[i];
  }
}

// A block takes one channel of IMAGES images. Neighbouring threads move neighbouring pixels, but transform the
// same line of neighbouring images, so both x and the spectra are met in the order that they lie in memory.
__global__ void __launch_bounds__(TRANSFORM_THREADS, TRANSFORM_RESIDENT)
transform_inputs(real* __restrict__ spectra, const real* __restrict__ x, int B) {
  using Input = Picture<H, W>;
  extern __shared__ Input inputs[];
  const int first = blockIdx.x * IMAGES, c = blockIdx.y;
  for (int i = threadIdx.x; i < 2 * Input::PAIRS * W; i += TRANSFORM_THREADS) {  // an odd H gains a row of zeros
    const real* from = x + ((first * C + c) * H * W + i);
#pragma unroll
    for (int b = 0; b < IMAGES; ++b)
      copy_async<sizeof(real)>(&inputs[b].pixel(i), from + b * C * H * W, i < H * W && first + b < B && c < C);
  }
  commit_copies();
  wait_for_copies<0>();
  __syncthreads();

  const int image = threadIdx.x % IMAGES, pair = threadIdx.x / IMAGES;
  Input& picture = inputs[image];
  if (pair < Input::PAIRS) {
    Line<SIDE> rows = {};
#pragma unroll
    for (int s = 0; s < W; ++s) rows.at[s] = picture.pairs[pair][s];
    rows = separate(fft<FORWARD>(rows));
#pragma unroll
    for (int s = 0; s < SIDE; ++s) picture.pairs[pair][s] = rows.at[s];
  }
  __syncthreads();

  const int v = threadIdx.x / IMAGES;
  Line<SIDE> column = {};
#pragma unroll
  for (int r = 0; r < H; ++r) column.at[r] = picture.frequency(r, v);
  column = fft<FORWARD>(column);
  if (v == 0) column = separate(column);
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

// transform_inputs backwards, for one output channel of IMAGES images. What lies beyond H_OUT x W_OUT is dropped.
__global__ void __launch_bounds__(TRANSFORM_THREADS, TRANSFORM_RESIDENT)
transform_outputs(real* __restrict__ y, const real* __restrict__ products, const real* __restrict__ bias, int B) {
  using Output = Picture<H_OUT, W_OUT>;
  extern __shared__ Output outputs[];
  const int first = blockIdx.x * IMAGES, m = blockIdx.y;
  const int image = threadIdx.x % IMAGES, v = threadIdx.x / IMAGES;
  const real offset = bias[m];
  Output& picture = outputs[image];

  constexpr int plane = M_PADDED * COLUMNS;
  const real* top = products + (plane_of(0, v) * plane + m * COLUMNS + first + image);
  Line<SIDE> column;
#pragma unroll
  for (int u = 0; u < SIDE; ++u) {
    const real* from = top + plane_of(u, 0) * plane;
    column.at[u] = {from[plane] - from[0], from[2 * plane] + from[0]};
  }
  if (v == 0) column = combine(column);
  column = fft<INVERSE>(column);
#pragma unroll
  for (int r = 0; r < 2 * Output::PAIRS; ++r) picture.frequency(r, v) = column.at[r];
  __syncthreads();

  const int pair = threadIdx.x / IMAGES;
  if (pair < Output::PAIRS) {
    Line<SIDE> rows;
#pragma unroll
    for (int s = 0; s < SIDE; ++s) rows.at[s] = picture.pairs[pair][s];
    rows = fft<INVERSE>(combine(rows));
#pragma unroll
    for (int s = 0; s < W_OUT; ++s) picture.pairs[pair][s] = rows.at[s];
  }
  __syncthreads();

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
