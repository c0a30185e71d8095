// winograd_1d reads a weight from shared memory for every few multiply-adds, and those reads limit it. Here a thread
// has one point of TILE_M output channels, and keeps all its weights in registers from the first band to the last.
// The points of a tile are then in different threads, so they meet in shared memory:
//
//    x  ------------------>  points  ------------------>  sums  ------------------>  y
//        transform_inputs              convolve_row               write_outputs
//       a thread: a column           a thread: a row            a thread: a column
//
// A band is TILE_H rows of outputs across an image. There are only as many blocks as the card holds at once. Each
// takes band after band, and reads the next one's pixels while it works.

/* kernellab
op = "conv"
idea = "Each thread keeps the weights of one Winograd point in registers, and whole rows stream past them."
parent = "winograd_1d"
supports = ["BIAS", "RELU"]
algorithm = "fast"
saving = "SAVING"
define = ["C", "H", "W", "M", "K", "PAD", "BIAS", "RELU", "H_OUT", "W_OUT"]
coarsening = "TILE_M * TILE_W"
when = [
  "STRIDE == 1 and K >= 3  # the transform is for filters that move one pixel at a time",
  "SIDE <= 12 and C * K <= LONGEST_SUM  # more points or channels would lose too much to rounding",
  "B * TILES_DOWN < 2**31 and max(C * H * W, M * H_OUT * W_OUT) < 2**31  # bands and offsets are 32-bit",
  "TILE_H <= H_OUT and TILE_M <= M and (SEGMENTS - 1) * TILE_W < W_OUT",
  "THREADS <= 512 and REGISTERS <= min(255, 512 // ceil_div(RESIDENT * THREADS, 128))  # the weights must fit in registers",
  "TILE_M * TILE_W * C * K <= 4096  # a row is unrolled whole",
  "SHARED_BYTES <= 49152 and RESIDENT * (SHARED_BYTES + 1024) <= SHARED_LIMIT + 1024  # a band must fit in shared memory",
]

[params]
TILE_H = [6, 5, 4, 3, 2]             # rows that share a transform
TILE_M = [2, 4, 1]                   # a thread's output channels
SEGMENTS = [1, 2, 3, 4, 5, 8]        # threads that share a row
RESIDENT = [4, 1, 2, 3, 5, 6, 8, 10] # blocks for each multiprocessor
EVICT_FIRST = [1, 0]                 # see write_row

[derived]
TILE = "TILE_H"  # its name in winograd_matrices.cuh
SIDE = "TILE_H + K - 1"
LONGEST_SUM = "56 if SIDE == 12 else 112 if SIDE == 11 else 336"
TILES_DOWN = "ceil_div(H_OUT, TILE_H)"
GROUPS = "ceil_div(M, TILE_M)"
ROW_THREADS = "SIDE * GROUPS * SEGMENTS"
THREADS = "round_up(ROW_THREADS, 32)"
WEIGHTS = "TILE_M * C * K"  # of one thread
TILE_W = "W_OUT if SEGMENTS == 1 else round_up(ceil_div(W_OUT, SEGMENTS), 4)"
SPAN = "round_up(TILE_W + K - 1, 4)"  # the points under a segment
PITCH = "(SEGMENTS - 1) * TILE_W + SPAN"

# The widest vectors that stay aligned, of pixels and of outputs. Narrower ones keep more threads busy.
COPY = "gcd(W, PAD, 1 if C * PITCH <= THREADS else 2)"
WRITE = "gcd(W_OUT, 4 // TILE_M if TILE_M < 4 else 2)"
PIECES = "C * PITCH // COPY"
PIECES_EACH = "ceil_div(PIECES, THREADS)"
SHARED_BYTES = "4 * SIDE * (C * PITCH + TILE_M * GROUPS * SEGMENTS * TILE_W)"
REGISTERS = "WEIGHTS + PIECES_EACH * SIDE * COPY + max(TILE_M * (K + 3), SIDE * WRITE * TILE_M // 2) + 16"  # an estimate
LOOPED = "0"  # columns of a row that go through a loop, 16 at a time
SAVING = "TILE_H * K / SIDE"  # direct multiplications for each of ours

[workspace]
packed = "WEIGHTS * THREADS"

[[prepare]]
kernel = "transform_filters"
args = ["packed", "w"]
block = ["THREADS"]
grid = ["C * K"]

[[launch]]
kernel = "conv"
args = ["y", "x", "packed", "bias", "B * TILES_DOWN"]
block = ["THREADS"]
grid = ["min(B * TILES_DOWN, SMS * RESIDENT)"]
*/
using real = float;
#include "dependent_launch.cuh"
#include "stationary_row.cuh"
#include "winograd_line.cuh"

using Weights = RowWeights<C>;
using Points = float[C][SIDE][PITCH];
using Sums = float[SIDE][GROUPS][SEGMENTS * TILE_W][TILE_M];

// A thread's part in convolve_row. Neighbours have the same point, so they share their reads.
struct Role {
  int segment = threadIdx.x % SEGMENTS;
  int group = threadIdx.x / SEGMENTS % GROUPS;
  int point = threadIdx.x / SEGMENTS / GROUPS;
};

// A block takes one column of one input channel, for every thread.
__global__ void transform_filters(float* packed, const float* w) {
  const Role role;
  const int q = blockIdx.x % K, c = blockIdx.x / K;
  for (int i = 0; i < TILE_M; ++i) {
    const int m = role.group * TILE_M + TILE_M - 1 - i;
    packed[(blockIdx.x * THREADS + threadIdx.x) * TILE_M + i] =
        role.point < SIDE && m < M ? filter_at(role.point, w + (m * C + c) * K * K + q, K) : 0;
  }
}

// COPY neighbouring columns of one band and channel.
struct Columns {
  int c, left;
  Line<SIDE> pixels[COPY];

  __device__ void read(const float* x, unsigned band, unsigned piece) {
    c = piece / (PITCH / COPY), left = piece % (PITCH / COPY) * COPY;
    const int top = band % TILES_DOWN * TILE_H - PAD;
    const int column = PAD ? left - PAD : min(left, W - COPY);  // without padding, no output looks past the edge
    const float* from = x + size_t(band / TILES_DOWN) * (C * H * W) + ((c * H + top) * W + column);
#pragma unroll
    for (int r = 0; r < SIDE; ++r) {
      const bool inside = PAD ? unsigned(column) < W && unsigned(top + r) < H
                              : (TILES_DOWN - 1) * TILE_H + r < H || top + r < H;
      const Vector<COPY> row = inside ? load<COPY>(from + r * W) : Vector<COPY>{};
#pragma unroll
      for (int j = 0; j < COPY; ++j) pixels[j].at[r] = row.at[j];
    }
  }

  __device__ void transform(Points& points) const {
    Line<SIDE> values[COPY];
#pragma unroll
    for (int j = 0; j < COPY; ++j) values[j] = to_points(pixels[j]);
#pragma unroll
    for (int point = 0; point < SIDE; ++point) {
      Vector<COPY> row;
#pragma unroll
      for (int j = 0; j < COPY; ++j) row.at[j] = values[j].at[point];
      store(&points[c][point][left], row);
    }
  }
};

__device__ inline void convolve(Sums& sums, const Points& points, const Weights& weights, Role role) {
  const int left = role.segment * TILE_W;
  float* to = sums[role.point][role.group][left];
  const float* from = &points[0][role.point][left];
#pragma unroll 1
  for (int s = 0; s < LOOPED; s += 16) convolve_row<16, SIDE * PITCH>(to + s * TILE_M, from + s, weights);
  convolve_row<TILE_W - LOOPED, SIDE * PITCH>(to + LOOPED * TILE_M, from + LOOPED, weights);
}

// A thread turns the sums of WRITE columns into TILE_H rows of a group's output channels.
__device__ inline void write_outputs(float* y, const Sums& sums, const float* bias, unsigned band) {
  constexpr int ACROSS = W_OUT / WRITE;
  const int top = band % TILES_DOWN * TILE_H;
  y += size_t(band / TILES_DOWN) * (M * H_OUT * W_OUT) + top * W_OUT;
#pragma unroll
  for (int first = 0; first < GROUPS * ACROSS; first += THREADS) {
    const unsigned item = first + threadIdx.x, group = item / ACROSS, left = item % ACROSS * WRITE;
    if (item >= GROUPS * ACROSS) break;
    Line<SIDE> columns[TILE_M][WRITE];
#pragma unroll
    for (int point = 0; point < SIDE; ++point) {
      const auto values = load<WRITE * TILE_M>(sums[point][group][left]);
#pragma unroll
      for (int i = 0; i < WRITE * TILE_M; ++i) columns[i % TILE_M][i / TILE_M].at[point] = values.at[i];
    }
#pragma unroll
    for (int i = 0; i < TILE_M; ++i) {
      const int m = group * TILE_M + i;
      if (M % TILE_M && m >= M) break;
      Line<TILE_H> outputs[WRITE];
#pragma unroll
      for (int j = 0; j < WRITE; ++j) outputs[j] = from_points(columns[i][j]);
      const float shift = BIAS ? bias[m] : -0.0f;  // adding -0 is free
      float* corner = y + (m * H_OUT * W_OUT + left);
#pragma unroll
      for (int r = 0; r < TILE_H; ++r) {
        Vector<WRITE> row;
#pragma unroll
        for (int j = 0; j < WRITE; ++j) row.at[j] = activate(outputs[j].at[r] + shift);
        if ((TILES_DOWN - 1) * TILE_H + r < H_OUT || top + r < H_OUT) write_row(corner + r * W_OUT, row);
      }
    }
  }
}

#ifndef BAND_RUN  // conv_pool has its own, and gives a block several bands in a row
#define BAND_RUN 1
struct Writer {
  __device__ void write(float* y, const Sums& sums, const float* bias, unsigned band) { write_outputs(y, sums, bias, band); }
};
#endif

__device__ inline unsigned after(unsigned band) { return (band + 1) % BAND_RUN ? band + 1 : band + gridDim.x * BAND_RUN - (BAND_RUN - 1); }

__global__ void __launch_bounds__(THREADS, RESIDENT)
conv(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ packed,
     const float* __restrict__ bias, unsigned bands) {
  await_previous_kernel(packed, bias);
  __shared__ __align__(16) Points points;
  __shared__ __align__(16) Sums sums;

  Columns pieces[PIECES_EACH];
  auto read_inputs = [&](unsigned band) {
#pragma unroll
    for (int i = 0; i < PIECES_EACH; ++i) pieces[i].read(x, band, min(threadIdx.x + i * THREADS, PIECES - 1));
  };
  auto transform_inputs = [&] {
#pragma unroll
    for (int i = 0; i < PIECES_EACH; ++i)
      if (threadIdx.x + i * THREADS < PIECES) pieces[i].transform(points);
  };
  const unsigned first_band = blockIdx.x * BAND_RUN;
  if (BAND_RUN > 1 && first_band >= bands) return;
  read_inputs(first_band);

  Weights weights;
#pragma unroll
  for (int i = 0; i < C * K; ++i) weights[i / K][i % K] = load<TILE_M>(packed + (i * THREADS + threadIdx.x) * TILE_M);

  Writer writer;
#pragma unroll 1
  for (unsigned band = first_band; band < bands; band = after(band)) {
    transform_inputs();
    if (after(band) < bands) read_inputs(after(band));
    __syncthreads();  // the points are whole, and the last band's sums have been read
    if (ROW_THREADS == THREADS || threadIdx.x < ROW_THREADS) convolve(sums, points, weights, Role());
    __syncthreads();  // the sums are whole, and the points have been read
    writer.write(y, sums, bias, band);
  }
}
