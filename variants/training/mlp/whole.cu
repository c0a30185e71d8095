/* kernellab
op = "mlp"
idea = "One launch. A block keeps a tile of w1 and its pixels on chip, from the forward product to the update."
define = ["B", "K", "HIDDEN", "N", "PERCENT"]
when = [
  "K % TILE_K == 0 and HIDDEN % TILE_H == 0",
  "HIDDEN <= 4 * THREADS  # a thread takes four hidden units to the loss",
  "N <= 16  # and has their weights in registers",
  "BLOCKS <= SMS  # the blocks wait for each other, so all must be on the card at once",
  "SHARED_BYTES <= SHARED_LIMIT",
  "WORKERS <= THREADS",
]

[params]
TILE_K = [112, 16]    # a tile's inputs,
TILE_H = [64]         # and its hidden units
THREADS = [256, 512]
WORKERS = [256, 128, 512]  # the threads that multiply
VECTORS = [1, 2]      # of four columns, for each of them
UNROLL = [2, 1, 4, 7]

[derived]
RELU = 1
ROWS = "round_up(B, 4)"
SPLITS = "K // TILE_K"
BLOCKS = "(SPLITS + 1) * HIDDEN // TILE_H"
SHARED_BYTES = "4 * (2 * ROWS * TILE_K + (TILE_K + ROWS) * TILE_H + max(HIDDEN * N, ROWS * (TILE_H + N)) + THREADS // 2)"

[workspace]
partial = "SPLITS * B * HIDDEN"
hidden = "B * HIDDEN"
d_hidden = "B * HIDDEN"
d_logits = "B * N"
arrivals = { size = "1", dtype = "uint32", zeroed = true }

[[launch]]
kernel = "step"
args = ["errors", "new_w1", "new_bias1", "new_w2", "new_bias2", "pixels", "labels", "key", "w1", "bias1", "w2", "bias2",
        "affine", "rates", "partial", "hidden", "d_hidden", "d_logits", "arrivals"]
block = ["THREADS"]
grid = ["BLOCKS"]
shared = "SHARED_BYTES"
*/
// A step has three phases, with a barrier for the whole grid between them:
//   1. Each block multiplies its pixels by its tile of w1, which gives one split of the hidden layer's sums.
//   2. Each block takes an image from those sums to the loss, and back to the gradient at the hidden layer.
//   3. Each block updates its tile. One more block for each TILE_H units updates their bias, and their rows of w2.
using real = float;  // for the includes
#include "async_copy.cuh"
#include "descend.cuh"
#include "dropout.cuh"
#include "grid_barrier.cuh"
#include "shared_product.cuh"
#include "warp.cuh"

struct alignas(16) Memory {  // rows past the batch hold zeros
  float x[ROWS][TILE_K], x_transposed[TILE_K][ROWS], w1[TILE_K][TILE_H], d_hidden[ROWS][TILE_H];
  union {
    float w2[HIDDEN * N];                                          // for phase 2
    struct { float hidden[ROWS][TILE_H], d_logits[N][ROWS]; } top;  // for w2's update
  };
  float logit_parts[THREADS / 32][16];
};
static_assert(sizeof(Memory) <= SHARED_BYTES);

// Shares the numbers under Count among the threads, unrolled, so that their reads are all in flight at once.
template <int Count, class Work>
__device__ inline void for_each(Work work) {
#pragma unroll
  for (int first = 0; first < Count; first += THREADS)
    if (first + THREADS <= Count || first + threadIdx.x < Count) work(first + threadIdx.x);
}

// Starts to copy TILE_H columns from the first `rows` rows of a matrix that has HIDDEN.
template <int Rows>
__device__ inline void fetch_columns(float (&tile)[Rows][TILE_H], const float* corner, int rows = Rows) {
  for_each<Rows * TILE_H / 4>([&](unsigned i) {
    const int row = 4 * i / TILE_H, column = 4 * i % TILE_H;
    copy_async<16>(&tile[row][column], corner + min(row, rows - 1) * HIDDEN + column, row < rows);
  });
  commit_copies();
}

__device__ inline void read_pixels(Memory& my, const unsigned char* corner, float factor, float shift) {
  constexpr int COUNT = ROWS * TILE_K / 4;
  unsigned words[(COUNT + THREADS - 1) / THREADS];
  for_each<COUNT>([&, n = 0](unsigned i) mutable {
    words[n++] = *reinterpret_cast<const unsigned*>(corner + min(4 * i / TILE_K, B - 1) * K + 4 * i % TILE_K);
  });
  for_each<COUNT>([&, n = 0](unsigned i) mutable {
    Vector<4> four;
#pragma unroll
    for (int j = 0; j < 4; ++j) four.at[j] = B == ROWS || 4 * i < B * TILE_K ? (words[n] >> 8 * j & 255) * factor + shift : 0;
    store(&my.x[0][0] + 4 * i, four), ++n;
  });
}

__device__ inline void transpose_pixels(Memory& my) {
  for_each<ROWS / 4 * TILE_K>([&](unsigned i) {
    const int row = i / TILE_K * 4, k = i % TILE_K;
    store<4>(&my.x_transposed[k][row], {my.x[row][k], my.x[row + 1][k], my.x[row + 2][k], my.x[row + 3][k]});
  });
}

template <int Columns>
__device__ inline float column_sum(const float (&matrix)[ROWS][Columns], int column) {
  float sum = 0;
#pragma unroll 10
  for (int row = 0; row < B; ++row) sum += matrix[row][column];
  return sum;
}

// A weight and its `new_` may be the same memory.
__global__ void __launch_bounds__(THREADS, 1)
step(float* errors, float* new_w1, float* new_bias1, float* new_w2, float* new_bias2,
     const unsigned char* __restrict__ pixels, const unsigned char* __restrict__ labels, const unsigned* key,
     const float* w1, const float* bias1, const float* w2, const float* bias2, const float* affine,
     const float* given_rates, float* partial, float* hidden, float* d_hidden, float* d_logits, unsigned* arrivals) {
  extern __shared__ Memory memory[];
  Memory& my = memory[0];
  GridBarrier barrier{arrivals};
  const int t = threadIdx.x, warp = t / 32, lane = t % 32;
  const int split = blockIdx.x / (HIDDEN / TILE_H), first_unit = blockIdx.x % (HIDDEN / TILE_H) * TILE_H;
  const int corner = split * TILE_K * HIDDEN + first_unit;
  const bool has_tile = split < SPLITS;
  const float rates[] = {given_rates[0], given_rates[1], given_rates[2]};
  const unsigned my_key = *key;
  int label = labels[min(blockIdx.x, B - 1)];

  // Phase 1.
  if (has_tile) {
    fetch_columns(my.w1, w1 + corner);
    read_pixels(my, pixels + split * TILE_K, affine[0], affine[1]);
    wait_for_copies<0>();
  }
  __syncthreads();
  for_each<HIDDEN * N / 4>([&](int i) { copy_async<16>(my.w2 + 4 * i, w2 + 4 * i); });
  commit_copies();
  if (has_tile)
    multiply(my.x, my.w1, [&](int image, int column, Vector<4> sums) {
      if (image < B) store(partial + (split * B + image) * HIDDEN + first_unit + column, sums);
    });
  wait_for_copies<0>();
  barrier.arrive();

  // Phase 2. Threads past the last unit repeat its work, with a slope of zero.
  const bool has_units = 4 * t < HIDDEN;
  const int unit = min(4 * t, HIDDEN - 4);
  const Vector<4 * N> weights = load<4 * N>(my.w2 + unit * N);
  const Vector<4> unit_bias = load<4>(bias1 + unit);
  const float class_bias = bias2[min(lane, N - 1)];
  barrier.wait();
  for (int image = blockIdx.x; image < B; image += BLOCKS) {
    if (image >= BLOCKS) label = labels[image], __syncthreads();
    Vector<4> sums = unit_bias, slopes, back = {};
#pragma unroll
    for (int other = 0; other < SPLITS; ++other) {
      const Vector<4> part = load<4>(partial + (other * B + image) * HIDDEN + unit);
#pragma unroll
      for (int j = 0; j < 4; ++j) sums.at[j] += part.at[j];
    }
#pragma unroll
    for (int j = 0; j < 4; ++j) {  // dropout and ReLU together
      const float factor = dropout_factor(my_key, image * HIDDEN + unit + j);
      slopes.at[j] = has_units && !(sums.at[j] < 0) ? factor : 0;
      sums.at[j] *= slopes.at[j];
    }
    if (has_units) store(hidden + image * HIDDEN + unit, sums);
    float logits[N] = {};
#pragma unroll
    for (int i = 0; i < 4 * N; ++i) logits[i % N] += sums.at[i / N] * weights.at[i];
#pragma unroll
    for (int n = 0; n < N; ++n) logits[n] = warp_sum(logits[n]);
#pragma unroll
    for (int n = 0; n < N; ++n)
      if (lane == 0) my.logit_parts[warp][n] = logits[n];
    __syncthreads();

    float logit = class_bias;  // every warp works out the softmax, which saves a barrier
#pragma unroll
    for (int other = 0; other < THREADS / 32; ++other) logit += my.logit_parts[other][min(lane, N - 1)];
    const float probability = warp_softmax(logit, N), gradient = (probability - (lane == label)) * (1.f / B);
    if (t < N) d_logits[t * B + image] = gradient;
    if (t == label) errors[image] = 100 * (1 - probability);
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const float of_class = __shfl_sync(0xffffffff, gradient, n);
#pragma unroll
      for (int j = 0; j < 4; ++j) back.at[j] += of_class * weights.at[j * N + n];
    }
#pragma unroll
    for (int j = 0; j < 4; ++j) back.at[j] *= slopes.at[j];
    if (has_units) store(d_hidden + image * HIDDEN + unit, back);
  }
  barrier.arrive();

  // Phase 3.
  if (has_tile) transpose_pixels(my);
  barrier.wait();
  fetch_columns(my.d_hidden, d_hidden + first_unit, B);
  barrier.close();
  if (!has_tile) {
    fetch_columns(my.top.hidden, hidden + first_unit, B);
    for_each<N * ROWS>([&](unsigned i) {
      copy_async<4>(&my.top.d_logits[0][0] + i, d_logits + i / ROWS * B + min(i % ROWS, B - 1), i % ROWS < B);
    });
    commit_copies();
  }
  wait_for_copies<0>();
  __syncthreads();
  if (has_tile) {
    multiply(my.x_transposed, my.d_hidden, [&](int k, int column, Vector<4> sums) {
      const Vector<4> old = load<4>(&my.w1[k][column]);
#pragma unroll
      for (int j = 0; j < 4; ++j) sums.at[j] = descended(old.at[j], sums.at[j], rates);
      store(new_w1 + corner + k * HIDDEN + column, sums);
    });
  } else {
    multiply(my.top.d_logits, my.top.hidden, [&](int n, int column, Vector<4> sums) {
      const int first = (first_unit + column) * N + n;
#pragma unroll
      for (int j = 0; j < 4; ++j) sums.at[j] = descended(w2[first + j * N], sums.at[j], rates);
#pragma unroll
      for (int j = 0; j < 4; ++j) new_w2[first + j * N] = sums.at[j];
    });
    if (t < TILE_H) new_bias1[first_unit + t] = descended(bias1[first_unit + t], column_sum(my.d_hidden, t), rates);
    if (first_unit == 0 && warp == THREADS / 32 - 1 && lane < N) {
      float sum = 0;
#pragma unroll 10
      for (int image = 0; image < B; ++image) sum += my.top.d_logits[lane][image];
      new_bias2[lane] = descended(class_bias, sum, rates);
    }
  }
}
