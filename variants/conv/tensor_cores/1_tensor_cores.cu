/* kernellab
op = "conv"
idea = "Implicit GEMM on tensor cores: operands are rounded or split, and a warp multiplies whole tiles."
parent = "implicit"
supports = ["BIAS", "RELU"]
include = ["as_product.toml", "mma_gemm.toml", "gather.toml"]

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
// The GEMM of implicit.cu, with the same gather. Only the main loop differs: a warp multiplies 16 x 8 tiles with
// mma.sync, where each thread multiplied its own. x stays float in shared memory and is rounded as it is read;
// the weights are rounded once, by `pack`.
#include "mma_gemm.cuh"

constexpr int PIXELS = H_OUT * W_OUT, TERMS = C * K * K;

#include "window.cuh"
#include "window_gather.cuh"

__global__ void pack(float* packed, const float* w) {
  pack_weights(packed, [&](int m, int k) { return m < M && k < TERMS ? w[(m * C + k % C) * K * K + k / C] : 0; });
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
conv(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ packed,
     const float* __restrict__ bias, int B) {
  Windows windows;
  find_windows(windows, x, B);
  const auto gather = [&](int step, Stage& stage) { gather_windows(stage, windows, step); };
  mma_gemm(packed, gather, [&](int m, unsigned column, float sum) {
    if (column < unsigned(B) * PIXELS && (M == M_PADDED || m < M))
      y[size_t(column / PIXELS) * (M * PIXELS) + column % PIXELS + m * PIXELS] = activate(sum + bias[m]);
  });
}
