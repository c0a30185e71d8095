/* kernellab
op = "conv"
idea = "Implicit GEMM for any convolution: a product for each group, whose operands are converted as they are read."
parent = "general"
include = ["any_conv.toml", "general_product.toml"]
layout = ["nchw", "nhwc"]
when = [
  "GROUP_OUTPUTS >= 4 or GROUPS == 1  # a tile has at least 8 output channels, all of one group",
  "OUTPUTS_PADDED <= max(1.35 * GROUP_OUTPUTS, round_up(GROUP_OUTPUTS, 16)) and DEPTH <= max(8, TERMS)",
]

[derived]
TERMS = "TAPS * GROUP_INPUTS"
STEPS = "ceil_div(TERMS, DEPTH)"
OUTPUTS_PADDED = "round_up(GROUP_OUTPUTS, BLOCK_COLS)"
BLOCKS_ACROSS = "GROUPS * OUTPUTS_PADDED // BLOCK_COLS"
READ = "gcd(GROUP_INPUTS, 4)"
WRITE = "gcd(GROUP_OUTPUTS if NHWC else H_OUT * W_OUT, 4)"

[workspace]
packed = "STEPS * DEPTH * GROUPS * OUTPUTS_PADDED"

[[prepare]]
kernel = "pack"
args = ["packed", "w"]
block = [256]
grid = ["ceil_div(STEPS * DEPTH * GROUPS * OUTPUTS_PADDED, 256)"]

[[launch]]
kernel = "conv"
args = ["y", "x", "packed", "bias", "residual", "B"]
block = ["THREADS"]
grid = ["ceil_div(B * H_OUT * W_OUT, BLOCK_ROWS) * BLOCKS_ACROSS"]
*/
// Each group is a matrix product of its own. Its rows are the output pixels of all images, its columns are the
// group's output channels, and k runs over the filter's taps with the input channel changing fastest. The left
// matrix is never stored: its element (pixel, k) is read from x, or is zero in the padding.
#include "dependent_launch.cuh"
#include "general_product.cuh"

constexpr int PIXELS = H_OUT * W_OUT, PITCH = GROUPS * OUTPUTS_PADDED;

// From [M, GROUP_INPUTS, TAPS] to [TAPS, GROUP_INPUTS, M], with zeros that fill each group's tiles.
__global__ void pack(real* packed, const real* w) {
  const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x, k = i / PITCH;
  const size_t map = i % OUTPUTS_PADDED, m = i % PITCH / OUTPUTS_PADDED * GROUP_OUTPUTS + map;
  if (k >= STEPS * DEPTH) return;
  packed[i] = map < GROUP_OUTPUTS && k < TERMS ? w[m * TERMS + k % GROUP_INPUTS * TAPS + k / GROUP_INPUTS] : real(0.0f);
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
conv(real* __restrict__ y, const real* __restrict__ x, const real* __restrict__ packed,
     const real* __restrict__ bias, const real* __restrict__ residual, int B) {
  await_previous_kernel(packed, bias);
  // Columns change fastest, so blocks that need the same pixels run together.
  const unsigned first_row = blockIdx.x / BLOCKS_ACROSS * BLOCK_ROWS;
  const unsigned first_column = blockIdx.x % BLOCKS_ACROSS * BLOCK_COLS, group = first_column / OUTPUTS_PADDED;

  const auto read_pixels = [&](Sum* to, int row, unsigned k) {
    const unsigned b = (first_row + row) / PIXELS, pixel = (first_row + row) % PIXELS;
    const unsigned tap = k / GROUP_INPUTS, c = group * GROUP_INPUTS + k % GROUP_INPUTS;
    const unsigned i = pixel / W_OUT * STRIDE_H - PAD_H + tap / K_W * DILATION_H;
    const unsigned j = pixel % W_OUT * STRIDE_W - PAD_W + tap % K_W * DILATION_W;
    const bool exists = b < B && tap < TAPS && i < H && j < W;  // a negative i or j has wrapped round
    if (NHWC) return read_floats<READ>(to, x + (((b * H + i) * W + j) * C + c), exists);
#pragma unroll
    for (int v = 0; v < READ; ++v) read_floats<1>(to + v, x + (((b * C + c) * H + i) * W + j) + v * (H * W), exists);
  };
  Tile sum = {};
  Product<NHWC>::add<READ>(sum, STEPS, read_pixels, packed + first_column, PITCH);

  Product<NHWC>::for_each_output<WRITE>(sum, [&](int row, int column, Sum* sums) {
    const unsigned b = (first_row + row) / PIXELS, pixel = (first_row + row) % PIXELS;
    const unsigned map = first_column % OUTPUTS_PADDED + column, m = group * GROUP_OUTPUTS + map;
    if (b >= B || map >= GROUP_OUTPUTS) return;
#pragma unroll
    for (int v = 0; v < WRITE && BIAS; ++v) sums[v] += Sum(bias[NHWC ? m + v : m]);
    const unsigned index = NHWC ? (first_row + row) * M + m : (b * M + m) * PIXELS + pixel;
    write_outputs<WRITE>(y + index, sums, residual + index);
  });
}
