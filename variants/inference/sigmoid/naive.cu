/* kernellab
op = "sigmoid"
idea = "One thread for each element."
include = ["elementwise.toml"]

[[launch]]
kernel = "sigmoid"
args = ["y", "x", "COUNT"]
block = ["BLOCK"]
grid = ["BLOCKS"]
*/
#include "elementwise.cuh"

__global__ void sigmoid(real* y, const real* x, int count) {
  for_each_element(count, [&](int i) { y[i] = 1 / (1 + exp(-x[i])); });
}
