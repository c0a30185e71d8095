/* kernellab
op = "output_error"
idea = "One thread for each element."
include = ["elementwise.toml"]
define = ["N"]

[[launch]]
kernel = "output_error"
args = ["dy", "errors", "y", "labels", "COUNT"]
block = ["BLOCK"]
grid = ["BLOCKS"]
*/
#include "elementwise.cuh"

__global__ void output_error(real* dy, real* errors, const real* y, const unsigned char* labels, int count) {
  for_each_element(count, [&](int i) {
    const bool is_label = labels[i / N] == i % N;
    dy[i] = (y[i] - is_label) / (count / N);
    if (is_label) errors[i / N] = 100 * (1 - y[i]);
  });
}
