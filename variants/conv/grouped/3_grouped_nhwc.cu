/* kernellab
op = "conv"
idea = "Small groups with channels last: a thread takes a few output channels of one group, for a tile of pixels."
parent = "depthwise"
include = ["any_conv.toml"]
dtype = ["float32", "float16", "bfloat16"]
layout = ["nhwc"]
precision = ["fp32", "tf32x3", "tf32", "fp16", "bf16"]
coarsening = "TILE_M * TILE_H * TILE_W"
when = [
  "GROUPS > 1 or C <= 4  # with more channels, a matrix product shares its reads better",
  "max(C, M) > GROUPS or TAPS > 49  # `depthwise` takes this layer",
  "GROUP_OUTPUTS % TILE_M == 0 and TILE_M * 2 >= gcd(GROUP_OUTPUTS, 8)",
  "round_up(H_OUT, TILE_H) <= 1.15 * H_OUT and round_up(W_OUT, TILE_W) <= 1.15 * W_OUT",
  "TILE_M * TILE_H * TILE_W * K_W * READ <= 2000 and SPAN <= 64  # the loops over a tile are unrolled",
  "TILE_M * TILE_H * TILE_W + TILE_H * TILE_W * READ <= 96  # registers",
  "B * TILES >= 256 * SMS or TILE_H * TILE_W <= 2  # large tiles would leave multiprocessors idle",
]

[params]
TILE_M = [4, 8, 2, 1]        # a thread's outputs: channels of one group,
TILE_W = [4, 7, 8, 2, 1]     # columns
TILE_H = [2, 1, 4]           # and rows

[derived]
THREADS = 128
TILES_DOWN = "ceil_div(H_OUT, TILE_H)"
TILES_ACROSS = "ceil_div(W_OUT, TILE_W)"
TILES = "M // TILE_M * TILES_DOWN * TILES_ACROSS"  # of one image
SPAN = "(TILE_W - 1) * STRIDE_W + REACH_W"
READ = "gcd(GROUP_INPUTS, 4)"

[workspace]
packed = { size = "TAPS * GROUP_INPUTS * M", dtype = "float32" }

[loads]
global = "(TILE_H * SPAN / READ + K_W) / (TILE_M * TILE_H * TILE_W * K_W)"

[[prepare]]
kernel = "pack"
args = ["packed", "w"]
block = [256]
grid = ["ceil_div(TAPS * GROUP_INPUTS * M, 256)"]

[[launch]]
kernel = "conv"
args = ["y", "x", "packed", "bias", "residual", "B"]
block = ["THREADS"]
grid = ["ceil_div(B * TILES, THREADS)"]
*/
// As in `depthwise`, neighbouring threads take neighbouring output channels. But each output now needs all the input
// channels of its group, and their filters no longer fit in registers. So the sums stay, and the operands pass by:
// one row of the filter and READ input channels at a time.
#include "as_floats.cuh"
#include "dependent_launch.cuh"

// From [M, GROUP_INPUTS, TAPS] to [TAPS, GROUP_INPUTS, M].
__global__ void pack(float* packed, const real* w) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, m = i % M, k = i / M;
  if (k >= TAPS * GROUP_INPUTS) return;
  packed[i] = float(w[(m * GROUP_INPUTS + k % GROUP_INPUTS) * TAPS + k / GROUP_INPUTS]);
}

__global__ void __launch_bounds__(THREADS, 4)
conv(real* __restrict__ y, const real* __restrict__ x, const float* __restrict__ packed,
     const real* __restrict__ bias, const real* __restrict__ residual, int B) {
  await_previous_kernel(packed, bias);
  const unsigned tile = blockIdx.x * THREADS + threadIdx.x, b = tile / TILES;
  if (b >= B) return;
  const unsigned m = tile % (M / TILE_M) * TILE_M, place = tile % TILES / (M / TILE_M);
  const int top = place / TILES_ACROSS * TILE_H, left = place % TILES_ACROSS * TILE_W;
  const int first_row = top * STRIDE_H - PAD_H, first_column = left * STRIDE_W - PAD_W;
  const real* window = x + int(((b * H + first_row) * W + first_column) * C + m / GROUP_OUTPUTS * GROUP_INPUTS);

  float sum[TILE_H * TILE_W][TILE_M];
#pragma unroll
  for (int i = 0; i < TILE_H * TILE_W; ++i) read_floats<TILE_M>(sum[i], bias + m, BIAS);

#pragma unroll 1
  for (int step = 0; step < K_H * GROUP_INPUTS / READ; ++step) {
    const int p = step / (GROUP_INPUTS / READ), first_channel = step % (GROUP_INPUTS / READ) * READ;
    const real* corner = window + (p * DILATION_H * W * C + first_channel);
    const float* filters = packed + ((p * K_W * GROUP_INPUTS + first_channel) * M + m);
    float pixels[TILE_H][SPAN][READ];
#pragma unroll
    for (int r = 0; r < TILE_H; ++r)
#pragma unroll
      for (int j = 0; j < SPAN; ++j)
        read_floats<READ>(pixels[r][j], corner + (r * STRIDE_H * W + j) * C,
                          unsigned(first_row + p * DILATION_H + r * STRIDE_H) < H && unsigned(first_column + j) < W);
#pragma unroll
    for (int term = 0; term < K_W * READ; ++term) {
      const int q = term / READ, c = term % READ;
      float weights[TILE_M];
      read_floats<TILE_M>(weights, filters + (q * GROUP_INPUTS + c) * M);
#pragma unroll
      for (int i = 0; i < TILE_H * TILE_W; ++i)
#pragma unroll
        for (int v = 0; v < TILE_M; ++v)
          sum[i][v] += pixels[i / TILE_W][i % TILE_W * STRIDE_W + q * DILATION_W][c] * weights[v];
    }
  }

#pragma unroll
  for (int i = 0; i < TILE_H * TILE_W; ++i) {
    const unsigned row = top + i / TILE_W, column = left + i % TILE_W;
    const unsigned index = ((b * H_OUT + row) * W_OUT + column) * M + m;
    if (row < H_OUT && column < W_OUT) write_outputs<TILE_M>(y + index, sum[i], residual + index);
  }
}
