// An input's gradient has many channels in, few out, and K - 1 pixels of padding. winograd_stationary would spend much
// of its time on the padding's zeros, and on transforming every input row twice. This runs it backwards.
//
// A band is TILE_H rows of the input. They are evaluated at the points, convolved along the rows, and interpolated to
// SIDE rows of output, whose last K - 1 overlap the next band's. So a block takes an image from top to bottom, and
// carries the overlap in registers. A thread cannot hold the weights of many channels, so SLICES threads share them.

/* kernellab
op = "conv"
idea = "Winograd's matrices transposed: inputs are transformed once, and neighbouring bands' outputs overlap and are added."
parent = "winograd_stationary"
supports = ["BIAS", "RELU"]
algorithm = "fast"
saving = "TILE_H * K / SIDE * H_OUT / H"
define = ["C", "H", "W", "M", "K", "PAD", "BIAS", "RELU", "H_OUT", "W_OUT"]
coarsening = "TILE_M * TILE_W"
when = [
  "STRIDE == 1 and K >= 3  # the transform is for filters that move one pixel at a time",
  "PAD < K and C >= M  # it pays where the inputs are the larger part of the work",
  "SIDE <= 12 and CHANNELS * K <= LONGEST_SUM  # more points or channels would lose too much to rounding",
  "max(B, C * H * W, M * H_OUT * W_OUT) < 2**31  # offsets are 32-bit",
  "TILE_H <= H and TILE_M <= M and (SEGMENTS - 1) * TILE_W < W_OUT and C % SLICES == 0",
  "THREADS <= 512 and REGISTERS <= min(255, 512 // ceil_div(RESIDENT * THREADS, 128))  # the weights must fit in registers",
  "TILE_M * TILE_W * CHANNELS * K <= 4096  # a row is unrolled whole",
  "RESIDENT * (SHARED_BYTES + 1024) <= SHARED_LIMIT + 1024  # a band must fit in shared memory",
]

[params]
TILE_H = [6, 5, 4, 3, 2]          # rows that share a transform
TILE_M = [1, 2]                   # a thread's output channels
SLICES = [2, 1, 3, 4]             # threads that share the input channels
SEGMENTS = [1, 2, 3, 4, 5, 8]     # threads that share a row
RESIDENT = [4, 1, 2, 3, 8]        # blocks for each multiprocessor

[derived]
EVICT_FIRST = "0"
TILE = "TILE_H"  # its name in winograd_matrices.cuh
SIDE = "TILE_H + K - 1"
LONGEST_SUM = "56 if SIDE == 12 else 112 if SIDE == 11 else 336"
BANDS = "ceil_div(H, TILE_H)"
GROUPS = "ceil_div(M, TILE_M)"
CHANNELS = "C // SLICES"  # of one thread
ROW_THREADS = "SIDE * SLICES * GROUPS * SEGMENTS"
THREADS = "round_up(ROW_THREADS, 32)"
WEIGHTS = "TILE_M * CHANNELS * K"
TILE_W = "W_OUT if SEGMENTS == 1 else round_up(ceil_div(W_OUT, SEGMENTS), 4)"
MARGIN = "0 if SEGMENTS == 1 else PAD"  # zeros before a row. A thread that has the whole row skips them
SPAN = "round_up(W if SEGMENTS == 1 else TILE_W + K - 1, 4)"
PITCH = "(SEGMENTS - 1) * TILE_W + SPAN"
COPY = "gcd(W, MARGIN, 1 if C * W <= THREADS else 2)"
WRITE = "gcd(W_OUT, 4 // TILE_M)"
TAKE = "gcd(WRITE, 1 if GROUPS * W_OUT <= THREADS else 2 // TILE_M)"
SUMS_PITCH = "(SEGMENTS * TILE_W * TILE_M + 3) // 8 * 8 + 4"  # an odd number of vectors, against bank conflicts
PIECES_EACH = "ceil_div(C * W // COPY, THREADS)"
ITEMS_EACH = "ceil_div(GROUPS * W_OUT // TAKE, THREADS)"
SHARED_BYTES = "4 * SIDE * (C * PITCH + SLICES * GROUPS * SUMS_PITCH)"
REGISTERS = "WEIGHTS + PIECES_EACH * TILE_H * COPY + (ITEMS_EACH * (K - 1) + SIDE) * TAKE * TILE_M + 12"  # an estimate

[workspace]
packed = "WEIGHTS * THREADS"

[[prepare]]
kernel = "transform_filters"
args = ["packed", "w"]
block = ["THREADS"]
grid = ["CHANNELS * K"]

[[launch]]
kernel = "conv"
args = ["y", "x", "packed", "bias", "B"]
block = ["THREADS"]
grid = ["min(B, SMS * RESIDENT)"]
shared = "SHARED_BYTES"
*/
using real = float;
#include "dependent_launch.cuh"
#include "stationary_row.cuh"
#include "winograd_line.cuh"

using Weights = RowWeights<CHANNELS>;

struct alignas(16) Band {
  float points[CHANNELS][SIDE][SLICES][PITCH];
  float sums[SIDE][SLICES][GROUPS][SUMS_PITCH];
};

// A thread's part in convolve_row.
struct Role {
  int segment = threadIdx.x % SEGMENTS;
  int group = threadIdx.x / SEGMENTS % GROUPS;
  int slice = threadIdx.x / SEGMENTS / GROUPS % SLICES;
  int point = threadIdx.x / SEGMENTS / GROUPS / SLICES;
};

// The product of polynomials flips the filter, so its columns are read from the bottom up.
__global__ void transform_filters(float* packed, const float* w) {
  const Role role;
  const int q = blockIdx.x % K, c = blockIdx.x / K * SLICES + role.slice;
  for (int i = 0; i < TILE_M; ++i) {
    const int m = role.group * TILE_M + TILE_M - 1 - i;
    packed[(blockIdx.x * THREADS + threadIdx.x) * TILE_M + i] =
        role.point < SIDE && m < M ? filter_at(role.point, w + ((m * C + c) * K + K - 1) * K + q, -K) : 0;
  }
}

// The transpose of from_points. The values at a and -a are the even terms, plus and minus the odd ones.
__device__ inline Line<SIDE> evaluate(const Line<TILE_H>& pixels) {
  constexpr auto powers = output_matrix();
  Line<SIDE> values;
  values.at[0] = pixels.at[0], values.at[AT_INFINITY] = pixels.at[TILE_H - 1];
#pragma unroll
  for (int p = FIRST_PAIR; p < AT_INFINITY; p += 2) {
    float terms[2] = {pixels.at[0], pixels.at[1]};
#pragma unroll
    for (int i = 2; i < TILE_H; ++i) terms[i % 2] += powers.at[i - i % 2][p] * pixels.at[i];
    values.at[p] = fma(powers.at[1][p], terms[1], terms[0]);
    values.at[p + 1] = fma(-powers.at[1][p], terms[1], terms[0]);
  }
  return values;
}

// The transpose of to_points. It adds the polynomial that has these values to `rows`.
__device__ inline void interpolate(Line<SIDE>& rows, const Line<SIDE>& values) {
  constexpr auto matrix = input_matrix();
#pragma unroll
  for (int p = 0; p < SIDE; p += p < FIRST_PAIR ? 1 : 2) {
    const bool is_pair = p >= FIRST_PAIR && p < AT_INFINITY;
    const float other = is_pair ? values.at[p + 1] : 0;
#pragma unroll
    for (int i = 0; i < SIDE; ++i)
      if (matrix.at[p][i] != 0)
        rows.at[i] += matrix.at[p][i] * (!is_pair ? values.at[p] : (SIDE - i) % 2 ? values.at[p] - other : values.at[p] + other);
  }
}

// COPY neighbouring columns of one band and channel.
struct Columns {
  static constexpr int COUNT = C * W / COPY;
  Line<TILE_H> pixels[COPY];

  __device__ void read(const float* image, int top, unsigned piece) {
    const float* from = image + ((piece / (W / COPY) * H + top) * W + piece % (W / COPY) * COPY);
#pragma unroll
    for (int r = 0; r < TILE_H; ++r) {
      const Vector<COPY> row = (BANDS - 1) * TILE_H + r < H || top + r < H ? load<COPY>(from + r * W) : Vector<COPY>{};
#pragma unroll
      for (int j = 0; j < COPY; ++j) pixels[j].at[r] = row.at[j];
    }
  }

  __device__ void transform(Band& band, unsigned piece) const {
    const unsigned c = piece / (W / COPY), left = MARGIN + piece % (W / COPY) * COPY;
    Line<SIDE> values[COPY];
#pragma unroll
    for (int j = 0; j < COPY; ++j) values[j] = evaluate(pixels[j]);
#pragma unroll
    for (int point = 0; point < SIDE; ++point) {
      Vector<COPY> row;
#pragma unroll
      for (int j = 0; j < COPY; ++j) row.at[j] = values[j].at[point];
      store(&band.points[c / SLICES][point][c % SLICES][left], row);
    }
  }
};

__device__ inline void convolve(Band& band, const Weights& weights, Role role) {
  constexpr int length = SEGMENTS == 1 ? W : TILE_W + K - 1;
  const int left = role.segment * TILE_W;
  convolve_row<TILE_W, SIDE * SLICES * PITCH, length, PAD - MARGIN>(
      &band.sums[role.point][role.slice][role.group][left * TILE_M], &band.points[0][role.point][role.slice][left], weights);
}

// TAKE neighbouring columns of a group's output channels, from the first row that is not yet written.
struct Outputs {
  static constexpr int ACROSS = W_OUT / TAKE, COUNT = GROUPS * ACROSS, LINES = TAKE * TILE_M;
  Line<SIDE> rows[LINES] = {};

  __device__ void add(const Band& band, unsigned item) {
    Line<SIDE> values[LINES];
#pragma unroll
    for (int n = 0; n < SIDE * SLICES; ++n) {
      const int point = n / SLICES, slice = n % SLICES;
      const auto part = load<LINES>(&band.sums[point][slice][item / ACROSS][item % ACROSS * LINES]);
#pragma unroll
      for (int i = 0; i < LINES; ++i) values[i].at[point] = slice ? values[i].at[point] + part.at[i] : part.at[i];
    }
#pragma unroll
    for (int i = 0; i < LINES; ++i) interpolate(rows[i], values[i]);
  }

  // Writes the first `Count` rows, which are whole, and moves the others up.
  template <int Count>
  __device__ void write(float* image, const float* bias, int top, unsigned item) {
#pragma unroll
    for (int i = 0; i < TILE_M; ++i) {
      const int m = item / ACROSS * TILE_M + i;
      if (M % TILE_M && m >= M) break;
      const float shift = BIAS ? bias[m] : -0.0f;  // adding -0 is free
      float* corner = image + ((m * H_OUT + top) * W_OUT + int(item % ACROSS * TAKE));
#pragma unroll
      for (int r = 0; r < Count; ++r) {
        Vector<TAKE> row;
#pragma unroll
        for (int j = 0; j < TAKE; ++j) row.at[j] = activate(rows[j * TILE_M + i].at[r] + shift);
        if (unsigned(top + r) < H_OUT) store(corner + r * W_OUT, row);
      }
    }
#pragma unroll
    for (Line<SIDE>& line : rows)
#pragma unroll
      for (int r = 0; r < SIDE; ++r) line.at[r] = r + Count < SIDE ? line.at[r + Count] : -0.0f;
  }
};

// Calls `work(turn, index)` for each of this thread's share of `Count` things.
template <int Count, class Work>
__device__ inline void for_own(Work work) {
#pragma unroll
  for (int turn = 0; turn * THREADS < Count; ++turn)
    if (const unsigned index = turn * THREADS + threadIdx.x; (turn + 1) * THREADS <= Count || index < Count) work(turn, index);
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
conv(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ packed, const float* __restrict__ bias,
     unsigned B) {
  await_previous_kernel(packed, bias);
  extern __shared__ Band bands[];
  Band& band = bands[0];
  Columns pieces[PIECES_EACH];
  const auto read_inputs = [&](size_t b, int top) {
#pragma unroll
    for (int i = 0; i < PIECES_EACH; ++i) pieces[i].read(x + b * (C * H * W), top, min(i * THREADS + threadIdx.x, Columns::COUNT - 1));
  };
  read_inputs(blockIdx.x, 0);

  Weights weights;
#pragma unroll
  for (int i = 0; i < CHANNELS * K; ++i) weights[i / K][i % K] = load<TILE_M>(packed + (i * THREADS + threadIdx.x) * TILE_M);
  if (SEGMENTS > 1) {
    for (int i = threadIdx.x; i < C * SIDE * PITCH / 4; i += THREADS) reinterpret_cast<Vector<4>*>(band.points)[i] = {};
    __syncthreads();
  }

#pragma unroll 1
  for (unsigned b = blockIdx.x; b < B; b += gridDim.x) {
    float* image = y + size_t(b) * (M * H_OUT * W_OUT);
    Outputs outputs[ITEMS_EACH];
    constexpr int ABOVE = K - 1 - PAD;  // rows of the whole product that come before the first output
#pragma unroll 1
    for (int top = 0; top < H; top += TILE_H) {
      for_own<Columns::COUNT>([&](int turn, unsigned piece) { pieces[turn].transform(band, piece); });
      const bool is_last = top + TILE_H >= H;
      if (!is_last || b + gridDim.x < B) read_inputs(is_last ? b + gridDim.x : b, is_last ? 0 : top + TILE_H);
      __syncthreads();  // the points are whole, and the last band's sums have been read
      if (ROW_THREADS == THREADS || threadIdx.x < ROW_THREADS) convolve(band, weights, Role());
      __syncthreads();  // the sums are whole, and the points have been read
      for_own<Outputs::COUNT>([&](int turn, unsigned item) {
        outputs[turn].add(band, item);
        outputs[turn].write<TILE_H>(image, bias, top - ABOVE, item);
      });
    }
    for_own<Outputs::COUNT>([&](int turn, unsigned item) { outputs[turn].write<K - 1>(image, bias, BANDS * TILE_H - ABOVE, item); });
  }
}
