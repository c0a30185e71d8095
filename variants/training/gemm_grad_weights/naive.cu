/* kernellab
op = "gemm_grad_weights"
idea = "One thread for each weight, or a few that share the batch."
include = ["outer_naive.toml"]

[[launch]]
kernel = "gemm_grad_weights"
args = ["dw", "dbias", "dy", "x"]
block = ["BLOCK", "SHARES"]
grid = ["BLOCKS"]
*/
#include "outer_naive.cuh"

__global__ void __launch_bounds__(BLOCK * SHARES)
gemm_grad_weights(real* dw, real* dbias, const real* dy, const real* x) {
  outer_products(dy, x, [&](int i, real sum) { dw[i] = sum; }, [&](int n, real sum) { dbias[n] = sum; });
}
