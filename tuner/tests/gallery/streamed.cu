/* kernellab
op = "gemm"
host = "solve"
args = ["y", "x", "w", "B", "K", "N"]
*/
// Rows pass through two buffers: one stream fills them, one multiplies, and one takes the results away.
__global__ void product(float* y, const float* x, const float* w, int K, int N) {
  for (int n = threadIdx.x; n < N; n += 64) {
    float sum = 0;
    for (int k = 0; k < K; ++k) sum += x[blockIdx.x * K + k] * w[k * N + n];
    y[blockIdx.x * N + n] = sum;
  }
}

void solve(float* y, const float* x, const float* w, int B, int K, int N) {
  const int rows = (B + 3) / 4;
  cudaStream_t fill, multiply, drain;
  cudaEvent_t filled, multiplied[2], drained[2];
  for (cudaStream_t* stream : {&fill, &multiply, &drain}) cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking);
  for (cudaEvent_t* event : {&filled, multiplied, multiplied + 1, drained, drained + 1}) cudaEventCreate(event);
  float *in, *out;
  cudaMalloc(&in, 2 * rows * K * sizeof(float));
  cudaMalloc(&out, 2 * rows * N * sizeof(float));
  for (int first = 0; first < B; first += rows) {
    const int count = min(rows, B - first), slot = first / rows % 2;
    cudaStreamWaitEvent(fill, multiplied[slot]);
    cudaMemcpyAsync(in + slot * rows * K, x + first * K, count * K * sizeof(float), cudaMemcpyDefault, fill);
    cudaEventRecord(filled, fill);
    cudaStreamWaitEvent(multiply, filled);
    cudaStreamWaitEvent(multiply, drained[slot]);
    product<<<count, 64, 0, multiply>>>(out + slot * rows * N, in + slot * rows * K, w, K, N);
    cudaEventRecord(multiplied[slot], multiply);
    cudaStreamWaitEvent(drain, multiplied[slot]);
    cudaMemcpyAsync(y + first * N, out + slot * rows * N, count * N * sizeof(float), cudaMemcpyDefault, drain);
    cudaEventRecord(drained[slot], drain);
  }
  cudaFree(in), cudaFree(out);
}
