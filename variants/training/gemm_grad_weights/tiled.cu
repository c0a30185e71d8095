/* kernellab
op = "gemm_grad_weights"
idea = "Register tiles and a pipeline, as in the forward GEMM."
parent = "naive"
include = ["tile_product.toml", "outer_tiled.toml"]

[[launch]]
kernel = "gemm_grad_weights"
args = ["dw", "dbias", "dy", "x"]
block = ["THREADS"]
grid = ["BLOCKS"]
shared = "SHARED_BYTES"
*/
#include "outer_tiled.cuh"

__global__ void __launch_bounds__(THREADS, RESIDENT)
gemm_grad_weights(real* dw, real* dbias, const real* dy, const real* x) {
  outer_products(
      dy, x, [&](int i, Vector<4> sums) { store(dw + i, sums); },
      [&](int n, Vector<4> sums) { store(dbias + n, sums); });
}
