/* kernellab
op = "descend"
idea = "One thread for each element."
include = ["elementwise.toml"]

[[launch]]
kernel = "descend"
args = ["new_w", "w", "gradient", "rates", "COUNT"]
block = ["BLOCK"]
grid = ["BLOCKS"]
*/
#include "descend.cuh"
#include "elementwise.cuh"

__global__ void descend(real* new_w, const real* w, const real* gradient, const real* rates, int count) {
  for_each_element(count, [&](int i) { new_w[i] = descended(w[i], gradient[i], rates); });
}
