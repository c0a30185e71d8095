/* kernellab
op = "conv"
idea = "Winograd down the columns, at any stride, in one kernel: nothing transformed goes to global memory."
parent = "winograd"
algorithm = "fast"
saving = "SAVING"
supports = ["rectangular", "epilogue"]
define = ["C", "H", "W", "M", "H_OUT", "W_OUT", "K_H", "K_W", "STRIDE_H", "STRIDE_W", "PAD_H", "PAD_W", "ACTIVATION", "RESIDUAL"]
coarsening = "CHANNELS * RUN"
when = [
  "K_H > STRIDE_H and K_W >= STRIDE_W  # windows that do not overlap have nothing to share",
  "K_W <= 11 and M >= 16  # a filter's row is unrolled, and only many output channels repay the transform",
  "B * max(C * (H + 2 * PAD_H) * (W + 2 * PAD_W), M * H_OUT * W_OUT) < 2**30  # offsets are 32-bit",
  "4 <= SIDE <= 11 and LINES * K_W <= LONGEST_SUM  # more points or channels would lose too much to rounding",
  "DEPTH <= LINES and STEPS * DEPTH <= 1.2 * LINES and M_BLOCKS * BLOCK_M <= max(1.35 * M, 32)",
  "SIDE <= 9 or PHASE_TAPS >= 5  # only long filters repay the longest transforms",
  "THREADS in [128, 256] and WORKERS >= 0.9 * THREADS  # each of the four schedulers gets as many warps",
  "FETCHES <= 4 and DEPTH * K_W <= 24",
  "100 <= DEPTH * K_W * CHANNELS * RUN <= 3000  # a step is unrolled, and must repay its barrier",
  "REGISTERS <= 255 and RESIDENT >= 1 and SHARED_BYTES <= SHARED_LIMIT",
]

[params]
TILE = [7, 6, 5, 4, 8, 2]              # rows of outputs in a band
RUN = [7, 8, 11, 4]                    # columns of outputs in a strip
CHANNELS = [8, 12]                     # a thread's output channels
TEAMS = [4, 2, 3, 6, 8]                # threads that share a window, each with other channels
STRIPS = [7, 8, 6, 4, 5, 12, 14, 16]   # of a block
DEPTH = [4, 2, 1, 3]                   # lines in a step

[derived]
PHASE_TAPS = "ceil_div(K_H, STRIDE_H)"
SIDE = "TILE + PHASE_TAPS - 1"
LINES = "C * STRIDE_H"
LONGEST_SUM = "112 if SIDE == 11 else 400 if SIDE >= 9 else 1600"
STEPS = "ceil_div(LINES, DEPTH)"
BANDS = "ceil_div(H_OUT, TILE)"
STRIPS_ACROSS = "ceil_div(W_OUT, RUN)"
WINDOW = "(RUN - 1) * STRIDE_W + K_W"  # the columns of pixels under a strip
PHASE_VECTORS = "ceil_div(ceil_div(WINDOW, STRIDE_W), 4)"
WINDOW_VECTORS = "STRIDE_W * PHASE_VECTORS // 2 * 2 + 1"  # odd, which puts neighbouring windows in different banks
BLOCK_M = "TEAMS * CHANNELS"
M_BLOCKS = "ceil_div(M, BLOCK_M)"
WORKERS = "SIDE * STRIPS * TEAMS"
THREADS = "round_up(WORKERS, 32)"
FETCHES = "ceil_div(DEPTH * STRIPS * WINDOW, THREADS)"  # columns that a thread transforms in a step
# An estimate: the sums, the operands, the pixels on their way, and addresses.
REGISTERS = "round_up(CHANNELS * RUN + CHANNELS + 4 * PHASE_VECTORS + FETCHES * (SIDE + 3) + 8, 8)"
STAGE_BYTES = "DEPTH * SIDE * (K_W * BLOCK_M * 4 + STRIPS * WINDOW_VECTORS * 16)"
SHARED_BYTES = "max(2 * STAGE_BYTES, SIDE * BLOCK_M * (STRIPS * RUN // 2 * 2 + 1) * 4)"
RESIDENT = "min(16384 // (32 * REGISTERS) * 4 // (THREADS // 32), max(1, SHARED_LIMIT // (SHARED_BYTES + 512)), 1024 // THREADS)"
SAVING = "H_OUT * W_OUT * K_H / (BANDS * SIDE * STRIDE_H * STRIPS_ACROSS * RUN)"

[workspace]
filters = "M_BLOCKS * STEPS * DEPTH * K_W * SIDE * BLOCK_M"

[loads]  # for each multiply-add of the direct convolution
global = "(1 / (STRIPS * RUN) + WINDOW / (RUN * K_W * BLOCK_M)) / SAVING"
shared = "(1 / RUN + WINDOW / (RUN * K_W * CHANNELS)) / 4 / SAVING"

[[prepare]]
kernel = "transform_filters"
args = ["filters", "w"]
block = ["BLOCK_M"]
grid = ["M_BLOCKS", "STEPS * DEPTH", "K_W"]

[[launch]]
kernel = "convolve"
args = ["y", "x", "filters", "bias", "residual", "B"]
block = ["THREADS"]
grid = ["M_BLOCKS * ceil_div(B * BANDS * STRIPS_ACROSS, STRIPS)"]
shared = "SHARED_BYTES"
*/
// Winograd needs a filter that moves one pixel at a time. With a stride of 2, a filter's even rows meet only even
// rows of pixels, and its odd rows only odd ones. Each such phase is a shorter filter with a stride of 1:
//
//   y[i] = w0 x[2i] + w1 x[2i+1] + w2 x[2i+2] + w3 x[2i+3] = (w0 even[i] + w2 even[i+1]) + (w1 odd[i] + w3 odd[i+1])
//
// A line is one phase of one input channel, and the sum over lines replaces that over channels.
//
// Only columns are transformed: SIDE pixels down a line become SIDE points, which give TILE rows of outputs, a band.
// Across, the filter slides directly. That saves fewer multiplications than `winograd` does, but a block has room
// for the sums of all points, so it can do both transforms itself. A strip is RUN columns of a band, and a thread
// has one point of one strip, for CHANNELS output channels.
using real = float;
constexpr int K = PHASE_TAPS;
#include "async_copy.cuh"
#include "dependent_launch.cuh"
#include "epilogue.cuh"
#include "register_banks.cuh"
#include "winograd_matrices.cuh"

using Four = Aligned<float, 4>;

// The operands of one step. A window's columns are sorted by phase too, so that each tap reads neighbours.
struct Stage {
  Four filters[DEPTH][K_W][SIDE][BLOCK_M / 4];
  Four windows[DEPTH][SIDE][STRIPS][WINDOW_VECTORS];
};

union Shared {
  Stage stages[2];
  Four sums[SIDE][BLOCK_M / 4][STRIPS * RUN | 1];  // after the last step
};

// Output channels change fastest, so blocks that need the same pixels run together.
__device__ inline int block_of_channels() { return blockIdx.x % M_BLOCKS; }

// The image and the first output of one of this block's strips.
struct Strip {
  int b, top, left;

  __device__ explicit Strip(int in_block) {
    const unsigned strip = blockIdx.x / M_BLOCKS * STRIPS + in_block, band = strip / STRIPS_ACROSS;
    b = band / BANDS, top = band % BANDS * TILE, left = strip % STRIPS_ACROSS * RUN;
  }
};

// A thread takes one column of one phase of a filter. Each step's filters end up in one piece, as a Stage has them.
__global__ void transform_filters(float* filters, const float* w) {
  const int m = blockIdx.x * BLOCK_M + threadIdx.x, line = blockIdx.y, s = blockIdx.z;
  Matrix<double, 1, K> taps = {};
  for (int r = line % STRIDE_H; r < K_H && m < M && line < LINES; r += STRIDE_H)
    taps.at[0][r / STRIDE_H] = w[((size_t(m) * C + line / STRIDE_H) * K_H + r) * K_W + s];
  constexpr auto matrix = filter_matrix();
  const auto points = apply_to_rows(matrix, taps);
  float* to = filters + ((size_t(blockIdx.x) * STEPS * DEPTH + line) * K_W + s) * SIDE * BLOCK_M + threadIdx.x;
#pragma unroll
  for (int p = 0; p < SIDE; ++p) to[p * BLOCK_M] = points.at[p][0];
}

// One column of one window, which the same thread fetches and transforms in every step.
struct Column {
  int depth, top, offset, place;
  Matrix<float, 1, SIDE> pixels;

  __device__ void locate(unsigned index, int B) {
    index = min(index, DEPTH * STRIPS * WINDOW - 1);  // spare threads repeat the last column
    const int across = index % WINDOW, in_block = index / WINDOW % STRIPS;
    const Strip strip(in_block);
    const int j = strip.left * STRIDE_W - PAD_W + across;
    depth = index / (WINDOW * STRIPS);
    top = strip.b < B && unsigned(j) < W ? strip.top * STRIDE_H - PAD_H : H;  // below the image, all is zero
    offset = (min(strip.b, B) * C * H + top) * W + j;
    place = (depth * SIDE * STRIPS + in_block) * WINDOW_VECTORS * 4 + across % STRIDE_W * PHASE_VECTORS * 4 + across / STRIDE_W;
  }

  __device__ void fetch(const float* x, int step) {
    const unsigned line = step * DEPTH + (DEPTH > 1 ? depth : 0), c = line / STRIDE_H, phase = line % STRIDE_H;
    const int first_row = LINES % DEPTH == 0 || line < LINES ? top + phase : H;
    const float* from = x + (offset + int(c * H + phase) * W);
#pragma unroll
    for (int i = 0; i < SIDE; ++i) pixels.at[0][i] = unsigned(first_row + i * STRIDE_H) < H ? from[i * STRIDE_H * W] : 0;
  }

  __device__ void transform_into(Stage& stage) const {
    constexpr auto matrix = input_matrix();
    const auto points = apply_to_rows(matrix, pixels);
    float* to = reinterpret_cast<float*>(stage.windows) + place;
#pragma unroll
    for (int p = 0; p < SIDE; ++p) to[p * STRIPS * WINDOW_VECTORS * 4] = points.at[p][0];
  }
};

__device__ inline void copy_filters(Stage& stage, const Four* filters, int step) {
  constexpr int count = sizeof(stage.filters) / sizeof(Four);
  const Four* from = filters + size_t(block_of_channels() * STEPS + step) * count + threadIdx.x;
  Four* to = reinterpret_cast<Four*>(stage.filters) + threadIdx.x;
#pragma unroll
  for (int first = 0; first < count; first += THREADS)
    if (first + THREADS <= count || first + threadIdx.x < count) copy_async<16>(to + first, from + first);
  commit_copies();
}

// Slides each filter row along the window, which is read once for all the taps of a phase.
__device__ inline void multiply(Four (&sums)[CHANNELS / 4][RUN], const Stage& stage, int point, int strip, int team) {
#pragma unroll
  for (int depth = 0; depth < DEPTH; ++depth)
#pragma unroll
    for (int phase = 0; phase < STRIDE_W; ++phase) {
      Four window[PHASE_VECTORS];
#pragma unroll
      for (int v = 0; v < PHASE_VECTORS; ++v) window[v] = stage.windows[depth][point][strip][phase * PHASE_VECTORS + v];
#pragma unroll
      for (int s = phase; s < K_W; s += STRIDE_W) {
        Four taps[CHANNELS / 4];
#pragma unroll
        for (int four = 0; four < CHANNELS / 4; ++four) taps[four] = stage.filters[depth][s][point][four * TEAMS + team];
#pragma unroll
        for (int n = 0; n < CHANNELS * RUN; ++n) {
          const int k = n / RUN, j = zigzag<RUN>(n), under = j + s / STRIDE_W;
          sums[k / 4][j].at[k % 4] += taps[k / 4].at[swapped(k % 4)] * window[under / 4].at[under % 4];
        }
      }
    }
}

// A thread takes all the points of one column in four output channels. Its neighbours have the next columns.
__device__ inline void write_outputs(float* __restrict__ y, const Shared& shared, const float* __restrict__ bias,
                                     const float* __restrict__ residual, int B) {
#pragma unroll 1
  for (unsigned index = threadIdx.x; index < BLOCK_M / 4 * STRIPS * RUN; index += THREADS) {
    const int column = index % (STRIPS * RUN), four = index / (STRIPS * RUN);
    const Strip strip(column / RUN);
    const int j = strip.left + column % RUN, first_m = block_of_channels() * BLOCK_M + 4 * four;
    if (strip.b >= B || j >= W_OUT) continue;
    const int corner = ((strip.b * M + first_m) * H_OUT + strip.top) * W_OUT + j;
    const auto exists = [&](int k, int i) {
      return (M % BLOCK_M == 0 || first_m + k < M) && (H_OUT % TILE == 0 || strip.top + i < H_OUT);
    };
    float added[4][TILE];  // all read first, so that the reads wait together
#pragma unroll
    for (int k = 0; k < 4; ++k)
#pragma unroll
      for (int i = 0; i < TILE; ++i) {
        added[k][i] = exists(k, 0) ? bias[first_m + k] : 0;
        if (RESIDUAL && exists(k, i)) added[k][i] += (residual + corner)[(k * H_OUT + i) * W_OUT];
      }
    Matrix<float, 4, SIDE> points;
#pragma unroll
    for (int p = 0; p < SIDE; ++p) {
      const Four sums = shared.sums[p][four][column];
#pragma unroll
      for (int k = 0; k < 4; ++k) points.at[k][p] = sums.at[swapped(k)];
    }
    constexpr auto matrix = output_matrix();
    const auto outputs = apply_to_rows(matrix, points);
#pragma unroll
    for (int k = 0; k < 4; ++k)
#pragma unroll
      for (int i = 0; i < TILE; ++i)
        if (exists(k, i)) (y + corner)[(k * H_OUT + i) * W_OUT] = activate<ACTIVATION>(outputs.at[i][k] + added[k][i]);
  }
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
convolve(float* __restrict__ y, const float* __restrict__ x, const Four* __restrict__ filters,
         const float* __restrict__ bias, const float* __restrict__ residual, int B) {
  await_previous_kernel(filters, bias);
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  const unsigned worker = min(threadIdx.x, WORKERS - 1);  // spare threads repeat the last one's work
  const int team = worker % TEAMS, strip = worker / TEAMS % STRIPS, point = worker / (TEAMS * STRIPS);

  Column columns[FETCHES];
#pragma unroll
  for (int i = 0; i < FETCHES; ++i) columns[i].locate(i * THREADS + threadIdx.x, B);
  const auto fetch = [&](int step) {
#pragma unroll
    for (Column& column : columns) column.fetch(x, step);
    copy_filters(shared.stages[step % 2], filters, step);
  };

  Four sums[CHANNELS / 4][RUN] = {};
  fetch(0);
#pragma unroll 1
  for (int step = 0; step < STEPS; ++step) {
    Stage& stage = shared.stages[step % 2];
#pragma unroll
    for (const Column& column : columns) column.transform_into(stage);
    wait_for_copies<0>();
    __syncthreads();  // this step is complete, and everyone has finished the last one
    if (step + 1 < STEPS) fetch(step + 1);
    multiply(sums, stage, point, strip, team);
  }

  __syncthreads();  // the sums take the stages' place
#pragma unroll
  for (int four = 0; four < CHANNELS / 4; ++four)
#pragma unroll
    for (int j = 0; j < RUN; ++j) shared.sums[point][four * TEAMS + team][strip * RUN + j] = sums[four][j];
  __syncthreads();
  write_outputs(y, shared, bias, residual, B);
}
