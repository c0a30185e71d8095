/* kernellab
op = "softmax"
idea = "One thread for each row."
precision = ["fp32", "fp64"]
define = ["N"]

[params]
BLOCK = [128, 32, 64]

[[launch]]
kernel = "softmax"
args = ["y", "x", "B"]
block = ["BLOCK"]
grid = ["ceil_div(B, BLOCK)"]
*/
__global__ void softmax(real* __restrict__ y, const real* __restrict__ x, int B) {
  const size_t b = blockIdx.x * BLOCK + threadIdx.x;
  if (b >= B) return;
  const real* logits = x + b * N;
  real largest = logits[0], sum = 0;  // subtracting the largest keeps exp from overflowing
  for (int n = 1; n < N; ++n) largest = max(largest, logits[n]);
  for (int n = 0; n < N; ++n) sum += exp(logits[n] - largest);
  for (int n = 0; n < N; ++n) y[b * N + n] = exp(logits[n] - largest) / sum;
}
