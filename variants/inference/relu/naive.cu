/* kernellab
op = "relu"
idea = "One thread for each element."
include = ["elementwise.toml"]

[[launch]]
kernel = "relu"
args = ["y", "x", "COUNT"]
block = ["BLOCK"]
grid = ["BLOCKS"]
*/
#include "elementwise.cuh"

__global__ void relu(real* y, const real* x, int count) {
  for_each_element(count, [&](int i) { y[i] = x[i] < 0 ? 0 : x[i]; });
}
