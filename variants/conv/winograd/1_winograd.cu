/* kernellab
op = "conv"
idea = "Winograd: transform tiles and filters, do one small GEMM at each point, and transform back."
parent = "im2col"
supports = ["BIAS", "RELU"]
include = ["tile_product.toml", "transformed.toml"]
when = [
  "STRIDE == 1 and K in [3, 5]  # the transforms are for small filters that move one pixel at a time",
  "C >= (4 if K == 3 else 7) and M >= 8  # only many input and output channels repay the transforms",
  "SIDE <= 8 and PIECES <= 16  # more points or channels would lose too much to rounding",
]

[params]
TILE = [5, 4, 3, 2]     # a tile is TILE x TILE outputs
BLOCK_ROWS = [128, 64]  # the rest are the GEMM's
BLOCK_COLS = [64, 128]
TILE_ROWS = [8, 16]
TILE_COLS = [8]
DEPTH = [16, 8, 32]
STAGES = [2, 3]

[derived]
SIDE = "TILE + K - 1"  # a tile needs SIDE x SIDE pixels, and has as many points
POINTS = "SIDE * SIDE"
TILES_DOWN = "ceil_div(H_OUT, TILE)"
TILES_ACROSS = "ceil_div(W_OUT, TILE)"
# The output transform magnifies the rounding errors of a long sum, and twice as much for each further point
# along a side. So the channels are added up in pieces, which are shorter for larger tiles.
PIECES = "ceil_div(C, 96 if SIDE == 8 else 192 if SIDE == 7 else 512)"
COLUMNS = "round_up(B * TILES_DOWN * TILES_ACROSS, BLOCK_COLS)"
# A block of a transform takes BANDS rows of tiles. 32 of them make whole warps, whose accesses are aligned.
BANDS = "max(1, min(32, 256 // TILES_ACROSS))"
TRANSFORM_BLOCKS = "ceil_div(B * TILES_DOWN, BANDS)"
TRANSFORM_THREADS = "min(round_up(BANDS * TILES_ACROSS, 32), 256)"
INPUT_BYTES = "(BANDS * TILE + (K - 1) * (ceil_div(BANDS, TILES_DOWN) + 1)) * W * REAL_BYTES"
OUTPUT_BYTES = "BANDS * TILE * W_OUT * REAL_BYTES"
SAVING = "H_OUT * W_OUT * K * K / (TILES_DOWN * TILES_ACROSS * POINTS)"
*/
// Winograd's F(TILE x TILE, K x K). After a linear transform of the pixels and of the filter, a tile of outputs
// takes one multiplication at each of SIDE x SIDE points, not TILE * TILE * K * K: for F(4 x 4, 3 x 3), 36 and
// not 144. The transforms are shared by all channels, and the sum over input channels is a GEMM at each point:
//
//   w --transform_filters--> filters[point][c][m] ----+
//                                                     +--multiply_points--> products[point][m][tile]
//   x --transform_inputs---> inputs[point][c][tile] --+                        |
//                                                     y <--transform_outputs---+
//
// A GEMM's columns are the tiles of all images. winograd_matrices.cuh derives the transforms, and
// transformed.cuh has the GEMMs.
#include "transformed.cuh"
#include "winograd_matrices.cuh"

// One channel of all the images, stacked, is the tall image. A band is a row of tiles across it.
// A block of a transform takes BANDS bands, so its pixels are consecutive, and so are its columns.
// The pixels pass through shared memory, because neighbouring threads' tiles start TILE pixels apart.
struct Bands {
  int first, end;

  __device__ explicit Bands(int B) : first(blockIdx.x * BANDS), end(min(first + BANDS, B * TILES_DOWN)) {}
};

__device__ inline int image_of(unsigned band) { return band / TILES_DOWN; }
__device__ inline int top_of(unsigned band) { return band % TILES_DOWN * TILE; }

// Where pixel i of the tall image of channel c lies in a tensor [B, CHANNELS, PIXELS].
template <int CHANNELS, int PIXELS>
__device__ inline unsigned in_tensor(unsigned i, int c) {
  return i + (i / PIXELS * (CHANNELS - 1) + c) * PIXELS;
}

// A thread takes the filter of one output and one input channel.
__global__ void transform_filters(real* filters, const real* w) {
  const int m = blockIdx.x * blockDim.x + threadIdx.x, c = blockIdx.y;
  Matrix<double, K, K> taps = {};
  if (m < M && c < C)
    for (int i = 0; i < K * K; ++i) taps.at[i / K][i % K] = w[(m * C + c) * K * K + i];
  constexpr auto matrix = filter_matrix();
  const auto values = transform(matrix, taps);
#pragma unroll
  for (int p = 0; p < POINTS; ++p) filters[(p * C_PADDED + c) * M_PADDED + m] = values.at[p / SIDE][p % SIDE];
}

// A thread takes the pixels of one tile in one channel.
__global__ void __launch_bounds__(TRANSFORM_THREADS)
transform_inputs(real* __restrict__ inputs, const real* __restrict__ x, int B) {
  extern __shared__ real pixels[];  // pixels `first` to `end - 1` of the tall image
  const Bands bands(B);
  const int c = blockIdx.y;
  const auto start_of_row = [](int band, int row) {
    return (image_of(band) * H + max(0, min(top_of(band) - PAD + row, H))) * W;
  };
  const int first = start_of_row(bands.first, 0), end = start_of_row(bands.end - 1, SIDE);
#pragma unroll 4
  for (int i = first + threadIdx.x; i < end; i += TRANSFORM_THREADS)
    copy_async<sizeof(real)>(&pixels[i - first], x + in_tensor<C, H * W>(i, c), C == C_PADDED || c < C);
  commit_copies();
  wait_for_copies<0>();
  __syncthreads();

#pragma unroll 1
  for (int column = bands.first * TILES_ACROSS + threadIdx.x; column < bands.end * TILES_ACROSS;
       column += TRANSFORM_THREADS) {
    const int band = column / TILES_ACROSS, top = top_of(band) - PAD, left = column % TILES_ACROSS * TILE - PAD;
    const int corner = (image_of(band) * H + top) * W + left - first;
    Matrix<real, SIDE, SIDE> window;
#pragma unroll
    for (int r = 0; r < SIDE; ++r)
#pragma unroll
      for (int s = 0; s < SIDE; ++s)
        window.at[r][s] = unsigned(top + r) < H && unsigned(left + s) < W ? pixels[corner + r * W + s] : 0;
    constexpr auto matrix = input_matrix();
    const auto values = transform(matrix, window);
    real* to = inputs + (c * COLUMNS + column);
#pragma unroll
    for (int p = 0; p < POINTS; ++p) to[p * C_PADDED * COLUMNS] = values.at[p / SIDE][p % SIDE];
  }
}

// A thread takes the points of one tile in one output channel. Asking for few resident blocks leaves it the
// registers to start all its loads at once.
__global__ void __launch_bounds__(TRANSFORM_THREADS, 1)
transform_outputs(real* __restrict__ y, const real* __restrict__ products, const real* __restrict__ bias, int B) {
  extern __shared__ real pixels[];  // pixels `first` to `end - 1` of the tall image
  const Bands bands(B);
  const int m = blockIdx.y;
  const real offset = bias[m];
  const auto start_of = [](int band) { return (image_of(band) * H_OUT + top_of(band)) * W_OUT; };
  const int first = start_of(bands.first), end = start_of(bands.end);

#pragma unroll 1
  for (int column = bands.first * TILES_ACROSS + threadIdx.x; column < bands.end * TILES_ACROSS;
       column += TRANSFORM_THREADS) {
    const real* from = products + (m * COLUMNS + column);
    Matrix<real, SIDE, SIDE> values;
#pragma unroll
    for (int p = 0; p < POINTS; ++p) values.at[p / SIDE][p % SIDE] = from[p * M_PADDED * COLUMNS];
    constexpr auto matrix = output_matrix();
    const auto outputs = transform(matrix, values);
    const int band = column / TILES_ACROSS, top = top_of(band), left = column % TILES_ACROSS * TILE;
    const int corner = start_of(band) + left - first;
#pragma unroll
    for (int r = 0; r < TILE; ++r)
#pragma unroll
      for (int s = 0; s < TILE; ++s)
        if (top + r < H_OUT && left + s < W_OUT) pixels[corner + r * W_OUT + s] = outputs.at[r][s];
  }
  __syncthreads();

#pragma unroll 4
  for (int i = first + threadIdx.x; i < end; i += TRANSFORM_THREADS)
    y[in_tensor<M, H_OUT * W_OUT>(i, m)] = activate(pixels[i - first] + offset);
}
