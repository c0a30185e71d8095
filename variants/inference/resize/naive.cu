/* kernellab
op = "resize"
idea = "One thread for each output pixel, in float64 and without fused multiply-adds."
include = ["elementwise.toml"]
define = ["N", "SIDE"]

[[launch]]
kernel = "resize"
args = ["y", "x", "COUNT"]
block = ["BLOCK"]
grid = ["BLOCKS"]
*/
#include "elementwise.cuh"

// The two input pixels around an output pixel, along one axis. The _rn functions round each step.
struct Sample {
  int before;
  double weight[2];

  __device__ Sample(int index) {
    const double position = __dadd_rn(__dmul_rn(index + 0.5, double(N) / SIDE), -0.5);
    before = floor(position);
    weight[1] = position - before;
    weight[0] = 1 - weight[1];
  }
};

__global__ void resize(real* y, const unsigned char* x, int count) {
  for_each_element(count, [&](int i) {
    const unsigned char* image = x + size_t(i / (SIDE * SIDE)) * N * N;
    const Sample row(i / SIDE % SIDE), column(i % SIDE);
    double sum = 0;
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      const int r = row.before + corner / 2, c = column.before + corner % 2;
      const double pixel = unsigned(r) < N && unsigned(c) < N ? image[r * N + c] : 0;
      sum = __dadd_rn(sum, __dmul_rn(__dmul_rn(pixel, row.weight[corner / 2]), column.weight[corner % 2]));
    }
    y[i] = int(sum);
  });
}
