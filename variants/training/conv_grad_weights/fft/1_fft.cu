/* kernellab
op = "conv_grad_weights"
idea = "Fewer multiplications: Fourier-transform x and dy, and add their products over the batch at each frequency."
parent = "tiled"
algorithm = "fast"
saving = "H_OUT * W_OUT * K * K / POINTS"
include = ["tile_product.toml"]
define = ["C", "H", "W", "M", "K", "PAD", "H_OUT", "W_OUT"]
when = [
  "STRIDE == 1 and K >= 3 and min(C, M) >= 16 and B >= 8  # only such layers repay the transforms",
  "K <= SIDE <= 32  # an image and its padding on one side must fit in one transform of 32 x 32",
  "(BLOCK_ROWS == 32) == (TILE_ROWS == 4) == (C <= 32) and (BLOCK_COLS == 32) == (TILE_COLS == 4) == (M <= 32)",
  "M_PADDED <= max(1.35 * C, round_up(C, 64)) and COLUMNS <= max(1.35 * M, round_up(M, 64))",
  "C_PADDED <= max(1.35 * B, round_up(B, 8)) and B <= 8192 and C <= 65535",
  "POINTS * max(C_PADDED * COLUMNS, M_PADDED * COLUMNS, C_PADDED * M_PADDED) < 2**30  # the workspaces' limit",
  "B * max(C * H * W, M * H_OUT * W_OUT) < 2**31  # offsets are 32-bit",
  "max(INPUT_BYTES, FILTER_BYTES) <= SHARED_LIMIT  # a block's pixels must fit in shared memory",
]

[params]
IMAGES = [16, 32, 8]                 # channels that a block transforms together
BLOCK_ROWS = [128, 96, 64, 192, 32]  # the rest are the GEMM's
BLOCK_COLS = [64, 128, 32]
TILE_ROWS = [8, 12, 4]
TILE_COLS = [8, 4]
DEPTH = [16, 8, 32]
STAGES = [3, 2]
JOINED = [1, 0]

[derived]
RELU = 0
SIDE = "round_up(max(H + PAD, W + PAD, H_OUT, W_OUT), 2)"
POINTS = "3 * SIDE * SIDE // 2"
# The GEMM's sizes keep their names from the forward pass. Here it sums over images, for input by output channels.
STEPS = "ceil_div(B, DEPTH)"
C_PADDED = "STEPS * DEPTH"
M_PADDED = "round_up(C, BLOCK_ROWS)"
COLUMNS = "round_up(M, BLOCK_COLS)"
X_BLOCKS = "ceil_div(C, IMAGES)"
TRANSFORM_THREADS = "IMAGES * SIDE // 2"
TRANSFORM_RESIDENT = "max(1, 2048 // REAL_BYTES // TRANSFORM_THREADS)"  # few, to leave registers
INPUT_BYTES = "IMAGES * (ceil_div(max(H, H_OUT), 2) * SIDE + 1) * 2 * REAL_BYTES"
FILTER_BYTES = "32 * K * SIDE * REAL_BYTES"

[workspace]
x_spectra = "POINTS * C_PADDED * M_PADDED"
dy_spectra = "POINTS * C_PADDED * COLUMNS"
products = "(SIDE * SIDE if JOINED else POINTS) * M_PADDED * COLUMNS"

[[launch]]
kernel = "transform_inputs"
args = ["x_spectra", "dy_spectra", "x", "dy", "B"]
block = ["TRANSFORM_THREADS"]
grid = ["X_BLOCKS + ceil_div(M, IMAGES)", "C_PADDED"]
shared = "INPUT_BYTES"

[[launch]]
kernel = "multiply_points"
args = ["products", "x_spectra", "dy_spectra"]
block = ["THREADS"]
grid = ["M_PADDED // BLOCK_ROWS * (COLUMNS // BLOCK_COLS)", "POINTS // 3 if JOINED else POINTS"]
shared = "SHARED_BYTES"

[[launch]]
kernel = "transform_outputs"
args = ["dw", "dbias", "products", "dy_spectra"]
block = [32, "SIDE // 2"]
grid = ["ceil_div(M, 32)", "C + 1"]
shared = "FILTER_BYTES"
*/
// dw is the correlation of x with dy, so its spectrum is X times the conjugate of DY. The transforms and the GEMM are
// those of the convolution's `fft_fitted`, with x in the place of the filters. Of the way back only K x K pixels are kept.
#include "../../../conv/fft/complex_product.cuh"
#include "../../../conv/fft/fft_image.cuh"

__device__ inline int frequency_of(int u, int v) { return u * HALF + v; }

// Such a place holds two real frequencies, and each is multiplied by its own counterpart.
__device__ inline bool is_real_pair(int u, int v) { return v == 0 && u % HALF == 0; }

// Returns this thread's column of one channel's spectrum. Images past the batch become zeros.
template <int CHANNELS, int ROWS, int WIDTH>
__device__ __forceinline__ Line<SIDE> column_of_channel(const real* __restrict__ images, int first, int B) {
  using Input = Picture<ROWS, WIDTH>;
  extern __shared__ Complex pictures[];
  Input* inputs = reinterpret_cast<Input*>(pictures);
  for (int i = threadIdx.x; i < 2 * Input::PAIRS * WIDTH; i += TRANSFORM_THREADS) {
    const real* from = images + ((blockIdx.y * CHANNELS + first) * ROWS * WIDTH + i);
#pragma unroll
    for (int c = 0; c < IMAGES; ++c)
      copy_async<sizeof(real)>(&inputs[c].pixel(i), from + c * ROWS * WIDTH,
                               i < ROWS * WIDTH && blockIdx.y < B && (CHANNELS % IMAGES == 0 || first + c < CHANNELS));
  }
  return transform_pictures(inputs);
}

// A block takes IMAGES channels of one image, of x or of dy.
__global__ void __launch_bounds__(TRANSFORM_THREADS, TRANSFORM_RESIDENT)
transform_inputs(real* __restrict__ x_spectra, real* __restrict__ dy_spectra, const real* __restrict__ x,
                 const real* __restrict__ dy, int B) {
  const int b = blockIdx.y, channel = threadIdx.x % IMAGES, v = threadIdx.x / IMAGES;
  if (blockIdx.x < X_BLOCKS) {
    const int first = blockIdx.x * IMAGES;
    const auto column = column_of_channel<C, H, W>(x, first, B);
    real* top = x_spectra + filter_at(frequency_of(0, v), 0, b, first + channel);
#pragma unroll
    for (int u = 0; u < SIDE; ++u) {
      const Complex z = column.at[u];
      const bool is_pair = is_real_pair(u, v);
      const real factors[3] = {is_pair ? 0 : z.im, is_pair ? z.re : z.re - z.im, is_pair ? z.im : z.re + z.im};
#pragma unroll
      for (int i = 0; i < 3; ++i) top[filter_at(frequency_of(u, 0), i, 0, 0)] = factors[i];
    }
  } else {
    const int first = (blockIdx.x - X_BLOCKS) * IMAGES;
    const auto column = column_of_channel<M, H_OUT, W_OUT>(dy, first, B);
    real* top = dy_spectra + spectrum_at(frequency_of(0, v), 0, b, first + channel);
#pragma unroll
    for (int u = 0; u < SIDE; ++u) {
      const real re = column.at[u].re, im = is_real_pair(u, v) ? column.at[u].im : -column.at[u].im;
      const real factors[3] = {re - im, re, im};
#pragma unroll
      for (int i = 0; i < 3; ++i) top[spectrum_at(frequency_of(u, 0), i, 0, 0)] = factors[i];
    }
  }
}

// Frequency 0 of an image is the sum of its pixels.
__device__ inline void add_biases(real* dbias, const real* dy_spectra, int m, real* sums) {
  real sum = 0;
  if (m < M)
#pragma unroll 8
    for (int b = threadIdx.y; b < C_PADDED; b += HALF) sum += dy_spectra[spectrum_at(0, 1, b, m)];
  sums[threadIdx.y * 32 + threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y > 0 || m >= M) return;
  for (int other = 1; other < HALF; ++other) sum += sums[other * 32 + threadIdx.x];
  dbias[m] = sum;
}

// A block takes the filters from one input channel to 32 output channels. One more row of blocks takes the biases.
__global__ void __launch_bounds__(32 * HALF)
transform_outputs(real* __restrict__ dw, real* __restrict__ dbias, const real* __restrict__ products,
                  const real* __restrict__ dy_spectra) {
  extern __shared__ Complex rows[][HALF][32];  // the half spectrum of each row of the filters
  const int m = blockIdx.x * 32 + threadIdx.x, c = blockIdx.y - 1, v = threadIdx.y;
  if (c < 0) return add_biases(dbias, dy_spectra, m, &rows[0][0][0].re);
  const auto place_of = [](int tap) { return (tap + SIDE - PAD % SIDE) % SIDE; };

  const real* top = products + product_at(frequency_of(0, v), c, min(m, M - 1));
  Line<SIDE> line;
#pragma unroll
  for (int u = 0; u < SIDE; ++u) line.at[u] = read_product(top, frequency_of(u, 0));
  if (v == 0) line = combine(line);
  line = fft<INVERSE>(line);
#pragma unroll
  for (int p = 0; p < K; ++p) rows[p][v][threadIdx.x] = line.at[place_of(p)];
  __syncthreads();

  for (int p = threadIdx.y; p < K && m < M; p += HALF) {
    line = {};
#pragma unroll
    for (int s = 0; s < HALF; ++s) line.at[s] = rows[p][s][threadIdx.x];
    line = fft<INVERSE>(combine(line));
#pragma unroll
    for (int q = 0; q < K; ++q) dw[((size_t(m) * C + c) * K + p) * K + q] = line.at[place_of(q)].re / (SIDE * SIDE);
  }
}
