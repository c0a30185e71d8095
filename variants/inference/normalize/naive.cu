/* kernellab
op = "normalize"
idea = "One thread for each element."
include = ["elementwise.toml"]

[[launch]]
kernel = "normalize"
args = ["y", "x", "affine", "COUNT"]
block = ["BLOCK"]
grid = ["BLOCKS"]
*/
#include "elementwise.cuh"

__global__ void normalize(real* y, const unsigned char* x, const real* affine, int count) {
  for_each_element(count, [&](int i) { y[i] = x[i] * affine[0] + affine[1]; });
}
