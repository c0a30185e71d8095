/* kernellab
op = "gemm_descend"
idea = "One thread for each weight, or a few that share the batch."
include = ["outer_naive.toml"]

[[launch]]
kernel = "gemm_descend"
args = ["new_w", "new_bias", "dy", "x", "w", "bias", "rates"]
block = ["BLOCK", "SHARES"]
grid = ["BLOCKS"]
*/
#include "descend.cuh"
#include "outer_naive.cuh"

__global__ void __launch_bounds__(BLOCK * SHARES)
gemm_descend(real* new_w, real* new_bias, const real* dy, const real* x, const real* w, const real* bias,
             const real* __restrict__ rates) {
  outer_products(
      dy, x, [&](int i, real sum) { new_w[i] = descended(w[i], sum, rates); },
      [&](int n, real sum) { new_bias[n] = descended(bias[n], sum, rates); });
}
