/* kernellab
op = "momentum"
idea = "One thread for each element."
include = ["elementwise.toml"]

[[launch]]
kernel = "momentum"
args = ["new_v", "v", "gradient", "rates", "COUNT"]
block = ["BLOCK"]
grid = ["BLOCKS"]
*/
#include "elementwise.cuh"

__global__ void momentum(real* new_v, const real* v, const real* gradient, const real* rates, int count) {
  for_each_element(count, [&](int i) { new_v[i] = gradient[i] + rates[1] * v[i]; });
}
