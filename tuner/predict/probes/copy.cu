/* kernellab
op = "relu"
idea = "Memory alone: strided reads or writes, blocks of any size, idle threads, and too few blocks."
when = ["COUNT % GAP == 0"]

[params]
BLOCK = [256, 8, 32, 64, 1024]
ONE_IN = [1, 4]             # the other threads idle
BLOCKS = [0, 16, 128, 1024]  # with 0, a thread for each element
GAP = [1, 2, 8, 32, 1024]   # elements between neighbouring threads

[[launch]]
kernel = "copy"
args = ["y", "x", "COUNT"]
block = ["BLOCK"]
grid = ["BLOCKS if BLOCKS else ceil_div(COUNT * ONE_IN, BLOCK)"]
*/
__global__ void copy(float* y, const float* x, int count) {
  if (threadIdx.x % ONE_IN) return;
  const unsigned rows = count / GAP;
  for (unsigned i = (blockIdx.x * BLOCK + threadIdx.x) / ONE_IN; i < count; i += gridDim.x * BLOCK / ONE_IN) {
    const unsigned at = GAP == 1 ? i : i % rows * GAP + i / rows;
    y[at] = fmaxf(x[at], 0);
  }
}
