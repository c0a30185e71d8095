/* kernellab
op = "scale.py"
idea = "One thread for each element."

[params]
THREADS = [256, 64, 128, 512, 1024]

[[launch]]
kernel = "scale_kernel"
args = ["y", "a", "b", "alpha", "N"]
block = ["THREADS"]
grid = ["ceil_div(N, THREADS)"]
*/
__global__ void scale_kernel(float* y, const float* a, const float* b, float alpha, int N) {
  const int i = blockIdx.x * THREADS + threadIdx.x;
  if (i < N) y[i] = fmaxf(alpha * a[i] + b[i], 0);
}
