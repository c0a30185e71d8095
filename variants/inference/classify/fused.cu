/* kernellab
op = "classify"
idea = "One block takes a few rows through both layers, with all its reads in flight at once."
precision = ["fp32", "fp64"]
define = ["K", "HIDDEN", "N"]
when = [
  "max(HIDDEN, N) <= 32  # one warp finishes a row",
  "K % 4 == 0 and HIDDEN % 4 == 0 and K <= 2048  # the first layer's weights are read as vectors, and must fit in registers",
  "SHARED_BYTES <= SHARED_LIMIT and 32 * ROWS <= THREADS and ROWS < 2 * B",
]

[params]
ROWS = [8, 4, 2, 1]
THREADS = [864, 256, 512, 672, 1024]

[derived]
RELU = "1"
SLICES = "THREADS // max(HIDDEN // 4, 1)"
ROUNDS = "ceil_div(K, 4 * SLICES)"
SHARED_BYTES = "(ROWS * (K + SLICES * HIDDEN) + HIDDEN * N) * REAL_BYTES"

[[launch]]
kernel = "classify"
args = ["y", "x", "w1", "bias1", "w2", "bias2", "B"]
block = ["THREADS"]
grid = ["ceil_div(B, ROWS)"]
shared = "SHARED_BYTES"
*/
// A thread takes four hidden values of all the rows, and every SLICES-th four of the inputs. Then each row goes to
// one warp, which adds up the slices and does the rest.
#include "async_copy.cuh"
#include "common.cuh"
#include "warp.cuh"

struct alignas(Vector<4>) Rows {
  real inputs[ROWS][K], partial[SLICES][ROWS][HIDDEN], last_weights[HIDDEN][N];
};

__global__ void __launch_bounds__(THREADS)
classify(real* __restrict__ y, const real* __restrict__ x, const real* __restrict__ w1, const real* __restrict__ bias1,
         const real* __restrict__ w2, const real* __restrict__ bias2, int B) {
  extern __shared__ Rows shared[];
  auto& [inputs, partial, last_weights] = shared[0];
  const size_t first = size_t(blockIdx.x) * ROWS;
  constexpr int per_copy = 16 / sizeof(real);
  for (int i = threadIdx.x * per_copy; i < ROWS * K; i += THREADS * per_copy)
    copy_async<16>(&inputs[i / K][i % K], x + first * K + i, first + i / K < B);
  for (int i = threadIdx.x * per_copy; i < HIDDEN * N; i += THREADS * per_copy) copy_async<16>(&last_weights[i / N][i % N], w2 + i);
  commit_copies();
  const int lane = threadIdx.x % 32, h = min(lane, HIDDEN - 1), n = min(lane, N - 1);
  real chains[4] = {bias1[h]}, logit = bias2[n];

  const int slice = threadIdx.x / (HIDDEN / 4), column = threadIdx.x % (HIDDEN / 4) * 4;
  const auto input_of = [&](int round) { return (round * SLICES + slice) * 4; };
  Vector<4> weights[ROUNDS][4];
#pragma unroll
  for (int i = 0; i < 4 * ROUNDS; ++i) weights[i / 4][i % 4] = load<4>(w1 + (min(input_of(i / 4), K - 4) + i % 4) * HIDDEN + column);
  wait_for_copies<0>();
  __syncthreads();

  Vector<4> sums[ROWS] = {};
#pragma unroll
  for (int round = 0; round < ROUNDS; ++round)  // in the order that the weights arrive
    if (round < ROUNDS - 1 || input_of(round) < K)
#pragma unroll
      for (int row = 0; row < ROWS; ++row) {
        const Vector<4> values = load<4>(&inputs[row][min(input_of(round), K - 4)]);
#pragma unroll
        for (int i = 0; i < 16; ++i) sums[row].at[i % 4] += values.at[i / 4] * weights[round][i / 4].at[i % 4];
      }
#pragma unroll
  for (int row = 0; row < ROWS && slice < SLICES; ++row) store(&partial[slice][row][column], sums[row]);
  __syncthreads();

  const int row = threadIdx.x / 32;
  if (row >= ROWS || first + row >= B) return;
#pragma unroll
  for (int i = 0; i < SLICES; ++i) chains[i % 4] += partial[i][row][h];
  const real hidden = (chains[0] + chains[1]) + (chains[2] + chains[3]);
#pragma unroll
  for (int i = 0; i < HIDDEN; ++i) logit += __shfl_sync(~0u, activate(hidden), i) * last_weights[i][n];
  const real probability = warp_softmax(logit, N);
  if (lane < N) y[(first + row) * N + lane] = probability;
}
