/* kernellab
op = "gemm_grad_input"
idea = "One thread for each element of dx."
precision = ["fp32", "fp64"]
define = ["K", "N"]

[params]
BLOCK = [128, 64, 256]

[[launch]]
kernel = "grad_input"
args = ["dx", "dy", "w", "B"]
block = ["BLOCK"]
grid = ["ceil_div(B * K, BLOCK)"]
*/
__global__ void grad_input(real* __restrict__ dx, const real* __restrict__ dy, const real* __restrict__ w, int B) {
  const size_t i = size_t(blockIdx.x) * BLOCK + threadIdx.x, b = i / K, k = i % K;
  if (b >= B) return;
  real sum = 0;
  for (int n = 0; n < N; ++n) sum += dy[b * N + n] * w[k * N + n];
  dx[i] = sum;
}
