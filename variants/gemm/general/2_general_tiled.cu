/* kernellab
op = "gemm"
idea = "Register tiles for any dense layer: the operands are converted as they are read, a step ahead of their use."
parent = "general"
include = ["any_gemm.toml", "general_product.toml"]
when = ["BLOCK_ROWS <= max(2 * B, 64) and BLOCK_COLS <= max(2 * N, 16)"]

[derived]
STEPS = "ceil_div(K, DEPTH)"
N_PADDED = "round_up(N, BLOCK_COLS)"
READ = "gcd(K, 4)"
WRITE = "gcd(N, 4)"

[workspace]
packed = "STEPS * DEPTH * N_PADDED"

[[prepare]]
kernel = "pack"
args = ["packed", "w"]
block = [256]
grid = ["ceil_div(STEPS * DEPTH * N_PADDED, 256)"]

[[launch]]
kernel = "gemm"
args = ["y", "x", "packed", "bias", "residual", "B"]
block = ["THREADS"]
grid = ["ceil_div(B, BLOCK_ROWS) * (N_PADDED // BLOCK_COLS)"]
*/
// The method is that of `registers`, and general_product.cuh has it. Only the edges and the epilogue are here.
#include "dependent_launch.cuh"
#include "general_product.cuh"

// Pads w with zeros to whole tiles, so that its reads need no tests.
__global__ void pack(real* packed, const real* w) {
  const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x, k = i / N_PADDED, n = i % N_PADDED;
  if (k < STEPS * DEPTH) packed[i] = k < K && n < N ? w[k * N + n] : real(0.0f);
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
gemm(real* __restrict__ y, const real* __restrict__ x, const real* __restrict__ packed,
     const real* __restrict__ bias, const real* __restrict__ residual, int B) {
  await_previous_kernel(packed, bias);
  constexpr unsigned blocks_across = N_PADDED / BLOCK_COLS;
  const unsigned top = blockIdx.x / blocks_across * BLOCK_ROWS, left = blockIdx.x % blocks_across * BLOCK_COLS;
  const auto read_x = [&](Sum* to, int row, unsigned k) {
    read_floats<READ>(to, x + ((top + row) * K + k), top + row < B && k < K);
  };
  Tile sum = {};
  Product<true>::add<READ>(sum, STEPS, read_x, packed + left, N_PADDED);

  Product<true>::for_each_output<WRITE>(sum, [&](int row, int column, Sum* sums) {
    const unsigned b = top + row, n = left + column;
    if (b >= B || n >= N) return;
#pragma unroll
    for (int v = 0; v < WRITE && BIAS; ++v) sums[v] += Sum(bias[n + v]);
    write_outputs<WRITE>(y + (b * N + n), sums, residual + (b * N + n));
  });
}
