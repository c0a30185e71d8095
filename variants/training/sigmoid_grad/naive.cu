/* kernellab
op = "sigmoid_grad"
idea = "One thread for each element."
include = ["elementwise.toml"]

[[launch]]
kernel = "sigmoid_grad"
args = ["dx", "dy", "y", "COUNT"]
block = ["BLOCK"]
grid = ["BLOCKS"]
*/
#include "elementwise.cuh"

__global__ void sigmoid_grad(real* dx, const real* dy, const real* y, int count) {
  for_each_element(count, [&](int i) { dx[i] = dy[i] * y[i] * (1 - y[i]); });
}
