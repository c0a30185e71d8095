/* kernellab
op = "pool_grad"
idea = "One thread for each square."
include = ["elementwise.toml"]
define = ["H", "W", "POOL", "H_OUT", "W_OUT"]

[[launch]]
kernel = "pool_grad"
args = ["dx", "dy", "x", "COUNT"]
block = ["BLOCK"]
grid = ["BLOCKS"]
*/
#include "elementwise.cuh"
#include "pool_square.cuh"

__global__ void pool_grad(real* dx, const real* dy, const real* x, int count) {
  for_each_element(count, [&](int i) {
    const Square square(i);
    const real largest = square.largest(x), gradient = dy[i];
    square.for_each([&](size_t at) { dx[at] = x[at] == largest ? gradient : 0; });
  });
}
