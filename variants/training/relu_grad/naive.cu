/* kernellab
op = "relu_grad"
idea = "One thread for each element."
include = ["elementwise.toml"]

[[launch]]
kernel = "relu_grad"
args = ["dx", "dy", "x", "COUNT"]
block = ["BLOCK"]
grid = ["BLOCKS"]
*/
#include "elementwise.cuh"

__global__ void relu_grad(real* dx, const real* dy, const real* x, int count) {
  for_each_element(count, [&](int i) { dx[i] = x[i] >= 0 ? dy[i] : 0; });
}
