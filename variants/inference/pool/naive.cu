/* kernellab
op = "pool"
idea = "One thread for each square."
include = ["elementwise.toml"]
define = ["H", "W", "POOL", "H_OUT", "W_OUT"]

[[launch]]
kernel = "pool"
args = ["y", "x", "COUNT"]
block = ["BLOCK"]
grid = ["BLOCKS"]
*/
#include "elementwise.cuh"
#include "pool_square.cuh"

__global__ void pool(real* y, const real* x, int count) {
  for_each_element(count, [&](int i) { y[i] = Square(i).largest(x); });
}
