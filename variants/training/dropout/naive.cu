/* kernellab
op = "dropout"
idea = "One thread for each element."
include = ["elementwise.toml"]
define = ["PERCENT"]

[[launch]]
kernel = "dropout"
args = ["y", "x", "key", "COUNT"]
block = ["BLOCK"]
grid = ["BLOCKS"]
*/
#include "dropout.cuh"
#include "elementwise.cuh"

__global__ void dropout(real* y, const real* x, const unsigned* key, int count) {
  for_each_element(count, [&](int i) { y[i] = x[i] * dropout_factor(*key, i); });
}
