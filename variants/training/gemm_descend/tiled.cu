/* kernellab
op = "gemm_descend"
idea = "Register tiles and a pipeline; a weight is read and written once, when its gradient is whole."
parent = "naive"
include = ["tile_product.toml", "outer_tiled.toml"]

[[launch]]
kernel = "gemm_descend"
args = ["new_w", "new_bias", "dy", "x", "w", "bias", "rates"]
block = ["THREADS"]
grid = ["BLOCKS"]
shared = "SHARED_BYTES"
*/
#include "descend.cuh"
#include "outer_tiled.cuh"

// `to` may be `from`, but a thread writes only what it has read itself, so its reads may all start early.
__device__ inline void descend(real* to, const real* from, Vector<4> sums, const real* rates) {
#pragma unroll
  for (int j = 0; j < 4; ++j) sums.at[j] = descended(load<4>(from).at[j], sums.at[j], rates);
  store(to, sums);
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
gemm_descend(real* __restrict__ new_w, real* __restrict__ new_bias, const real* dy, const real* x,
             const real* __restrict__ w, const real* __restrict__ bias, const real* __restrict__ rates) {
  outer_products(
      dy, x, [&](int i, Vector<4> sums) { descend(new_w + i, w + i, sums, rates); },
      [&](int n, Vector<4> sums) { descend(new_bias + n, bias + n, sums, rates); });
}
