/* kernellab
op = "conv"
idea = "Winograd for dilated filters, which are plain ones on interleaved pixels, and for single rows or columns."
parent = "winograd"
include = ["tile_product.toml", "any_conv.toml"]
algorithm = "fast"
saving = "SAVING"
define = ["RELU"]
when = [
  "REAL_BYTES == 4 and GROUPS == 1  # the limits on rounding are for float32, and the product is for one group",
  "STRIDE_H == 1 and STRIDE_W == 1  # the transforms are for filters that move one pixel at a time",
  "(K_H == K_W and K_H in [3, 5]) or (IS_LINE and 3 <= LENGTH <= 11)  # they are for small squares and lines",
  "C >= 8 and M >= 8  # only many channels repay them",
  "SIDE <= (12 if IS_LINE else 8) and PIECES <= 16  # more points or channels would lose too much to rounding",
  "POINTS * max(C_PADDED * COLUMNS, M_PADDED * COLUMNS, C_PADDED * M_PADDED) < 2**30  # the workspaces' limit",
  "max(INPUT_BYTES, OUTPUT_BYTES) <= SHARED_LIMIT  # a block's pixels must fit in shared memory",
  "max(C_PADDED, M) <= 65535  # the grids have a row for each channel",
  "M_PADDED <= max(1.35 * M, round_up(M, 64))",
]

[params]
TILE = [6, 5, 4, 3, 2]  # a tile's outputs, along each axis on which the filter has several taps
BLOCK_ROWS = [64, 128]  # the rest are the product's
BLOCK_COLS = [64]
TILE_ROWS = [8]
TILE_COLS = [4, 8]
DEPTH = [16]
STAGES = [3, 2]

[derived]
IS_LINE = "min(K_H, K_W) == 1"
LENGTH = "max(K_H, K_W)"
SIDE = "TILE + LENGTH - 1"
TILE_H = "TILE if K_H > 1 else 1"
TILE_W = "TILE if K_W > 1 else 1"
SIDE_H = "TILE_H + K_H - 1"
SIDE_W = "TILE_W + K_W - 1"
POINTS = "SIDE_H * SIDE_W"
# A tile's outputs are DILATION apart, and other tiles fill the gaps. A band is BAND_H whole rows of outputs.
BAND_H = "TILE_H * DILATION_H"
BANDS_DOWN = "ceil_div(H_OUT, BAND_H)"
TILES_ACROSS = "ceil_div(W_OUT, TILE_W * DILATION_W) * DILATION_W"
BAND_TILES = "DILATION_H * TILES_ACROSS"
COLUMNS = "round_up(B * BANDS_DOWN * BAND_TILES, BLOCK_COLS)"
# The channels are added up in pieces, which are shorter where the output transform magnifies errors more.
LINE_SUM = "56 if SIDE == 12 else 112 if SIDE == 11 else 336"
PIECES = "ceil_div(C, LINE_SUM if IS_LINE else 96 if SIDE == 8 else 192 if SIDE == 7 else 512)"
STEPS = "ceil_div(C, DEPTH)"
C_PADDED = "STEPS * DEPTH"
M_PADDED = "round_up(M, BLOCK_ROWS)"
# A block of a transform takes BANDS bands: if it can, so many that its columns start on a whole sector.
MOST_BANDS = "max(1, 256 // BAND_TILES)"
BANDS = "MOST_BANDS // 8 * 8 or MOST_BANDS"
TRANSFORM_BLOCKS = "ceil_div(B * BANDS_DOWN, BANDS)"
TRANSFORM_THREADS = "min(round_up(BANDS * BAND_TILES, 32), 256)"
INPUT_BYTES = "(BANDS * BAND_H + (REACH_H - 1) * (ceil_div(BANDS, BANDS_DOWN) + 1)) * W * 4"
OUTPUT_BYTES = "BANDS * BAND_H * W_OUT * 4"
SAVING = "H_OUT * W_OUT * TAPS / (BANDS_DOWN * BAND_TILES * POINTS)"

[workspace]
filters = "POINTS * C_PADDED * M_PADDED"
inputs = "POINTS * C_PADDED * COLUMNS"
products = "POINTS * M_PADDED * COLUMNS"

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
args = ["inputs", "x", "B"]
block = ["TRANSFORM_THREADS"]
grid = ["TRANSFORM_BLOCKS", "C_PADDED"]
shared = "INPUT_BYTES"

[[launch]]
kernel = "multiply_points"
args = ["products", "filters", "inputs"]
block = ["THREADS"]
grid = ["M_PADDED // BLOCK_ROWS * (COLUMNS // BLOCK_COLS)", "POINTS"]
shared = "SHARED_BYTES"

[[launch]]
kernel = "transform_outputs"
args = ["y", "products", "bias", "residual", "B"]
block = ["TRANSFORM_THREADS"]
grid = ["TRANSFORM_BLOCKS", "M"]
shared = "OUTPUT_BYTES"
*/
// With a dilation of 2, outputs in even rows and even columns see only one quarter of the pixels, on which the
// filter is a plain one. The same holds for the three other quarters:
//
//   a b a b a b          a a a     b b b     c c c     d d d
//   c d c d c d    ->    a a a     b b b     c c c     d d d
//   a b a b a b
//   c d c d c d
//
// So only the tiles' places differ from `winograd`, whose matrices and whose middle kernel serve unchanged.
// A filter of one row or one column is transformed along that axis alone.
constexpr int K = LENGTH;
#include "dependent_launch.cuh"
#include "epilogue.cuh"
#include "transformed.cuh"
#include "winograd_matrices.cuh"

// Transforms `data` along each axis on which the filter has several taps.
template <class Number, int OUT, int IN, int HEIGHT, int WIDTH>
__device__ inline auto transform_tile(const Matrix<Number, OUT, IN>& matrix, const Matrix<Number, HEIGHT, WIDTH>& data) {
  constexpr Matrix<Number, 1, 1> identity = {1};
  if constexpr (K_H == 1) return apply_to_rows(identity, apply_to_rows(matrix, data));
  else if constexpr (K_W == 1) return apply_to_rows(matrix, apply_to_rows(identity, data));
  else return transform(matrix, data);
}

// The image and the first output of the tile that is a column of the product.
struct Tile {
  int b, top, left;

  __device__ explicit Tile(unsigned column) {
    const unsigned band = column / BAND_TILES, across = column % TILES_ACROSS;
    b = band / BANDS_DOWN;
    top = band % BANDS_DOWN * BAND_H + column % BAND_TILES / TILES_ACROSS;
    left = across / DILATION_W * (TILE_W * DILATION_W) + across % DILATION_W;
  }
};

// A block of a transform takes these columns. Its pixels are consecutive in the tall picture that one channel of
// all the images makes, and pass through shared memory, because neighbouring threads' tiles lie apart.
__device__ inline int first_column() { return blockIdx.x * BANDS * BAND_TILES; }
__device__ inline int end_column(int B) { return min((blockIdx.x + 1) * BANDS, B * BANDS_DOWN) * BAND_TILES; }

// A thread takes the filter of one output and one input channel.
__global__ void transform_filters(real* filters, const real* w) {
  const int m = blockIdx.x * blockDim.x + threadIdx.x, c = blockIdx.y;
  Matrix<double, K_H, K_W> taps = {};
  for (int i = 0; i < TAPS && m < M && c < C; ++i) taps.at[i / K_W][i % K_W] = w[(m * C + c) * TAPS + i];
  constexpr auto matrix = filter_matrix();
  const auto points = transform_tile(matrix, taps);
#pragma unroll
  for (int p = 0; p < POINTS; ++p) filters[(p * C_PADDED + c) * M_PADDED + m] = points.at[p / SIDE_W][p % SIDE_W];
}

// A thread takes the pixels of one tile in one channel.
__global__ void __launch_bounds__(TRANSFORM_THREADS)
transform_inputs(real* __restrict__ inputs, const real* __restrict__ x, int B) {
  await_previous_kernel();
  extern __shared__ real pixels[];  // pixels `first` to `end - 1` of the tall picture
  const int c = blockIdx.y;
  const auto start_of_row = [](Tile tile, int row) { return (tile.b * H + max(0, min(tile.top - PAD_H + row, H))) * W; };
  const int first = start_of_row(Tile(first_column()), 0);
  const int end = start_of_row(Tile(end_column(B) - 1), (SIDE_H - 1) * DILATION_H + 1);
#pragma unroll 4
  for (unsigned i = first + threadIdx.x; i < end; i += TRANSFORM_THREADS)
    copy_async<4>(&pixels[i - first], x + (i + (i / (H * W) * (C - 1) + c) * (H * W)), C == C_PADDED || c < C);
  commit_copies();
  wait_for_copies<0>();
  __syncthreads();

#pragma unroll 1
  for (int column = first_column() + threadIdx.x; column < end_column(B); column += TRANSFORM_THREADS) {
    const Tile tile(column);
    Matrix<real, SIDE_H, SIDE_W> window;
#pragma unroll
    for (int p = 0; p < POINTS; ++p) {
      const int i = tile.top - PAD_H + p / SIDE_W * DILATION_H, j = tile.left - PAD_W + p % SIDE_W * DILATION_W;
      const bool is_in_image = unsigned(i) < H && unsigned(j) < W;
      window.at[p / SIDE_W][p % SIDE_W] = is_in_image ? pixels[(tile.b * H + i) * W + j - first] : 0;
    }
    constexpr auto matrix = input_matrix();
    const auto points = transform_tile(matrix, window);
    real* to = inputs + (c * COLUMNS + column);
#pragma unroll
    for (int p = 0; p < POINTS; ++p) to[p * C_PADDED * COLUMNS] = points.at[p / SIDE_W][p % SIDE_W];
  }
}

// A thread takes the points of one tile in one output channel. Asking for few resident blocks leaves it the
// registers to start all its loads at once.
__global__ void __launch_bounds__(TRANSFORM_THREADS, 1)
transform_outputs(real* __restrict__ y, const real* __restrict__ products, const real* __restrict__ bias,
                  const real* __restrict__ residual, int B) {
  await_previous_kernel(nullptr, bias);
  extern __shared__ real pixels[];  // pixels `first` to `end - 1` of the tall picture
  const int m = blockIdx.y;
  const real offset = bias[m];
  const auto start_of = [](Tile tile) { return (tile.b * H_OUT + tile.top) * W_OUT + tile.left; };
  const int first = start_of(Tile(first_column())), end = start_of(Tile(end_column(B)));

#pragma unroll 1
  for (int column = first_column() + threadIdx.x; column < end_column(B); column += TRANSFORM_THREADS) {
    const real* from = products + (m * COLUMNS + column);
    Matrix<real, SIDE_H, SIDE_W> points;
#pragma unroll
    for (int p = 0; p < POINTS; ++p) points.at[p / SIDE_W][p % SIDE_W] = from[p * M_PADDED * COLUMNS];
    constexpr auto matrix = output_matrix();
    const auto outputs = transform_tile(matrix, points);
    const Tile tile(column);
#pragma unroll
    for (int p = 0; p < TILE_H * TILE_W; ++p) {
      const int i = p / TILE_W * DILATION_H, j = p % TILE_W * DILATION_W;
      if (tile.top + i < H_OUT && tile.left + j < W_OUT)
        pixels[start_of(tile) - first + i * W_OUT + j] = outputs.at[p / TILE_W][p % TILE_W];
    }
  }
  __syncthreads();

#pragma unroll 4
  for (unsigned i = first + threadIdx.x; i < end; i += TRANSFORM_THREADS) {
    const unsigned index = i + (i / (H_OUT * W_OUT) * (M - 1) + m) * (H_OUT * W_OUT);
    const real sum = pixels[i - first] + offset;
    y[index] = activate<ACTIVATION>(RESIDUAL ? sum + residual[index] : sum);
  }
}
