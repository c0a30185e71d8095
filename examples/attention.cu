/* kernellab
op = "attention.py"
idea = "Fused by an online softmax: the S by S scores are never stored."
define = ["D"]
when = ["D <= 64  # a query and its output must fit in a thread's registers"]

[params]
THREADS = [128, 64, 256]
KEYS = [32, 16, 64]

[[launch]]
kernel = "attend"
args = ["y", "q", "k", "v", "S"]
block = ["THREADS"]
grid = ["B", "ceil_div(S, THREADS)"]
*/
// A thread has one query. Keys and values pass through shared memory, KEYS at a time. Whenever a larger
// score appears, what has been summed so far is scaled down to match.
__global__ void attend(float* y, const float* q, const float* k, const float* v, int S) {
  __shared__ __align__(16) float keys[KEYS * D], values[KEYS * D];
  const size_t head = size_t(blockIdx.x) * S * D;
  const int token = blockIdx.y * THREADS + threadIdx.x;
  float query[D], output[D] = {}, largest = -INFINITY, sum = 0;
  for (int d = 0; d < D; d++) query[d] = token < S ? q[head + token * D + d] / sqrtf(D) : 0;

  for (int first = 0; first < S; first += KEYS) {
    const int count = min(KEYS, S - first);
    for (int i = threadIdx.x; i < count * D; i += THREADS)
      keys[i] = k[head + first * D + i], values[i] = v[head + first * D + i];
    __syncthreads();
    for (int key = 0; key < count; key++) {
      float score = 0;
      for (int d = 0; d < D; d++) score += query[d] * keys[key * D + d];
      if (score > largest) {
        const float shrink = expf(largest - score);
        for (int d = 0; d < D; d++) output[d] *= shrink;
        sum *= shrink, largest = score;
      }
      const float power = expf(score - largest);
      for (int d = 0; d < D; d++) output[d] += power * values[key * D + d];
      sum += power;
    }
    __syncthreads();
  }
  if (token < S)
    for (int d = 0; d < D; d++) y[head + token * D + d] = output[d] / sum;
}
