/* kernellab
op = "conv"
idea = "The implicit product on tensor cores: operands are rounded or split, and a warp multiplies whole tiles."
parent = "implicit"
supports = ["BIAS", "RELU"]
include = ["as_product.toml", "tensor_product.toml", "gather.toml"]

[derived]
BLOCKS_DOWN = "M_PADDED // BLOCK_ROWS"

[workspace]
packed = "PACKED * WEIGHT_BYTES // 4"

[[launch]]
kernel = "conv"
args = ["y", "x", "packed", "bias", "B"]
block = ["THREADS"]
grid = ["TILES"]
shared = "SHARED_BYTES"
*/
// As in as_product.cuh, rows are maps, columns are the pixels of all images, and k runs over the filter's taps with
// the channel changing fastest.
#include "tensor_product.cuh"

constexpr int PIXELS = H_OUT * W_OUT, TERMS = C * K * K;

#include "window.cuh"

__global__ void pack(float* packed, const float* w) {
  pack_weights(packed, [&](int m, int k) { return m < M && k < TERMS ? w[(m * C + k % C) * K * K + k / C] : 0; });
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
conv(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ packed,
     const float* __restrict__ bias, int B) {
  Window windows[BLOCK_COLS / LANES];
#pragma unroll
  for (int j = 0; j < BLOCK_COLS / LANES; ++j)
    windows[j] = Window(x, first_column() + j * LANES + threadIdx.x % LANES, B);

  // The gather of gather.cuh, into this product's wider rows.
  const auto gather = [&](int step, Stage& stage) {
    constexpr int rows = DEPTH / (THREADS / LANES);
    const unsigned top = threadIdx.x / LANES * rows, first_k = step * DEPTH + top;
#pragma unroll
    for (int i = 0; i < rows; ++i) {
      const unsigned k = C % rows ? first_k + i : first_k;
      const int tap = k / C, c = k % C, further = C % rows ? 0 : i * (H * W);
#pragma unroll
      for (int j = 0; j < BLOCK_COLS / LANES; ++j)
        copy_async<4>(&stage.right[top + i][j * LANES + threadIdx.x % LANES], windows[j].at(tap, c) + further,
                      (TERMS % DEPTH == 0 || k < TERMS) && windows[j].has(tap));
    }
  };
  tensor_product(packed, gather, [&](int m, unsigned column, float sum) {
    if (column < unsigned(B) * PIXELS && (M == M_PADDED || m < M))
      y[size_t(column / PIXELS) * (M * PIXELS) + column % PIXELS + m * PIXELS] = activate(sum + bias[m]);
  });
}
