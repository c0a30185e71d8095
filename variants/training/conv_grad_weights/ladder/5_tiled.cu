/* kernellab
op = "conv_grad_weights"
idea = "An implicit GEMM whose sum runs over the pixels, split between blocks so that few weights still fill the card."
parent = "windows"
include = ["any_layer.toml"]
coarsening = "TILE_ROWS * TILE_COLS"
when = [
  "GROUP_OUTPUTS * TERMS >= 256  # a tile has at least 32 x 32 weights, all of one group",
  "BLOCK_ROWS % (4 * TILE_ROWS) == 0 and BLOCK_COLS % (8 * TILE_COLS) == 0 and 64 <= THREADS <= 256",
  "BLOCK_ROWS * DEPTH % THREADS == 0 and BLOCK_COLS * DEPTH % THREADS == 0 and REGISTERS <= 224",
  "DOWN * BLOCK_ROWS <= max(1.35 * GROUP_OUTPUTS, round_up(GROUP_OUTPUTS, 32))",
  "ACROSS * BLOCK_COLS <= max(1.35 * TERMS, round_up(TERMS + 1, 32))",
  "B * max(C * (H + 2 * PAD_H) * (W + 2 * PAD_W), M * H_OUT * W_OUT) < 2**30  # offsets are 32-bit",
  "max(K_H * DILATION_H, K_W * DILATION_W) < 2**15 and SPLITS * M * (TERMS + 1) < 2**28  # the limits of the tables",
]

[params]
BLOCK_ROWS = [128, 96, 64, 32]   # a block's weights: output channels,
BLOCK_COLS = [128, 192, 64, 32]  # and terms
TILE_ROWS = [8, 12, 4]           # a thread's
TILE_COLS = [8, 4]
DEPTH = [16, 8]                  # pixels in a step
WAVES = [1, 2]                   # of blocks, which the splits fill

[derived]
THREADS = "BLOCK_ROWS // TILE_ROWS * (BLOCK_COLS // TILE_COLS)"
DOWN = "ceil_div(GROUP_OUTPUTS, BLOCK_ROWS)"
ACROSS = "ceil_div(TERMS + 1, BLOCK_COLS)"
TILES = "GROUPS * DOWN * ACROSS"
STEPS = "ceil_div(PIXELS, DEPTH)"
REGISTERS = "round_up((TILE_ROWS + 1) * (TILE_COLS + 1) + (BLOCK_ROWS + BLOCK_COLS) * DEPTH // THREADS + 32, 8)"
RESIDENT = "resident_blocks(THREADS, REGISTERS, 1024 // THREADS)"
# No split adds more than 8,192 pixels, or it would lose too much to rounding.
SPLITS = "max(ceil_div(PIXELS, 8192), min(WAVES * SMS * RESIDENT // TILES, ceil_div(STEPS, 4)))"
ADDERS = "min(32, ceil_div(SPLITS, 4))"

[workspace]
partials = { size = "SPLITS * M * (TERMS + 1) if SPLITS > 1 else 1", dtype = "float32" }

[loads]
global = "1 / BLOCK_ROWS + 1 / BLOCK_COLS"
shared = "(1 / TILE_ROWS + 1 / TILE_COLS) / 4"

[[launch]]
kernel = "grad_weights"
args = ["dw", "dbias", "partials", "dy", "x"]
block = ["THREADS"]
grid = ["TILES * SPLITS"]

[[launch]]
kernel = "add_partials"
args = ["dw", "dbias", "partials"]
block = [32, "ADDERS"]
grid = ["ceil_div(M * (TERMS + 1), 32)"]
only_if = "SPLITS > 1"
*/
// dw[m][term] = sum over pixels of dy[m][pixel] * x[the pixel's window][term], where a term is a channel and a tap.
// The bias is one more term, whose x is always 1. A thread reads the next step's values into registers while it
// multiplies this step's from shared memory.
#include "any_layer.cuh"
#include "partials.cuh"
#include "register_banks.cuh"

constexpr int LINES = THREADS / DEPTH;  // that the block reads at once, with neighbouring threads on neighbouring pixels

struct alignas(16) Stage {
  float dy[DEPTH][BLOCK_ROWS + 4], x[DEPTH][BLOCK_COLS + 4];  // 4 more, against bank conflicts
};

// Where a term lies in a window.
struct alignas(8) Term {
  int offset;
  short down, right;
};

// A thread's weights are squares of 4 x 4. A warp is 4 threads down and 8 across, the fewest distinct reads.
constexpr int THREADS_DOWN = BLOCK_ROWS / TILE_ROWS, THREADS_ACROSS = BLOCK_COLS / TILE_COLS;
__device__ inline int row_of(int i) {
  return 4 * (i / 4 * THREADS_DOWN + threadIdx.x / (4 * THREADS_ACROSS) * 4 + threadIdx.x / 8 % 4) + i % 4;
}
__device__ inline int column_of(int j) {
  return 4 * (j / 4 * THREADS_ACROSS + threadIdx.x / 32 % (THREADS_ACROSS / 8) * 8 + threadIdx.x % 8) + j % 4;
}

__device__ inline void multiply(float (&sums)[TILE_ROWS][TILE_COLS], const Stage& stage) {
#pragma unroll
  for (int k = 0; k < DEPTH; ++k) {
    float gradients[TILE_ROWS], pixels[TILE_COLS];
#pragma unroll
    for (int i = 0; i < TILE_ROWS; i += 4) read_floats<4>(gradients + i, &stage.dy[k][row_of(i)]);
#pragma unroll
    for (int j = 0; j < TILE_COLS; j += 4) read_floats<4>(pixels + j, &stage.x[k][column_of(j)]);
#pragma unroll
    for (int n = 0; n < TILE_ROWS * TILE_COLS; ++n) {
      const int i = n / TILE_COLS, j = zigzag<TILE_COLS>(n);
      sums[i][j] += gradients[i] * pixels[j];
    }
  }
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
grad_weights(real* dw, real* dbias, float* partials, const real* __restrict__ dy, const real* __restrict__ x) {
  // Tiles change faster than splits, so blocks that need the same pixels run together.
  const int split = blockIdx.x / TILES, group = blockIdx.x % TILES / (DOWN * ACROSS);
  const int first_row = blockIdx.x / ACROSS % DOWN * BLOCK_ROWS, first_term = blockIdx.x % ACROSS * BLOCK_COLS;
  __shared__ Stage stages[2];
  __shared__ Term terms[BLOCK_COLS];
  for (int j = threadIdx.x; j < BLOCK_COLS; j += THREADS) {
    const int term = min(first_term + j, TERMS - 1), down = term % TAPS / K_W * DILATION_H, right = term % K_W * DILATION_W;
    terms[j] = {in_x(0, group * GROUP_INPUTS + term / TAPS, down, right), short(down), short(right)};
  }
  __syncthreads();

  const int k = threadIdx.x % DEPTH, line = threadIdx.x / DEPTH;
  float next_dy[BLOCK_ROWS / LINES], next_x[BLOCK_COLS / LINES];
  const auto read = [&](int step) {
    const unsigned wanted = step * DEPTH + k, pixel = min(wanted, PIXELS - 1);
    const int b = pixel / (H_OUT * W_OUT), row = pixel / W_OUT % H_OUT, column = pixel % W_OUT;
    const real* gradients = dy + in_dy(b, group * GROUP_OUTPUTS + first_row + line, row, column);
#pragma unroll
    for (int i = 0; i < BLOCK_ROWS; i += LINES) {
      const bool exists = GROUP_OUTPUTS % BLOCK_ROWS == 0 || first_row + line + i < GROUP_OUTPUTS;
      read_floats<1>(&next_dy[i / LINES], gradients + in_dy(0, i, 0, 0), exists && (PIXELS % DEPTH == 0 || wanted == pixel));
    }
    const int top = row * STRIDE_H - PAD_H, left = column * STRIDE_W - PAD_W, corner = in_x(b, 0, top, left);
#pragma unroll
    for (int j = 0; j < BLOCK_COLS; j += LINES) {
      const Term term = terms[line + j];
      const bool is_inside = PAD_H + PAD_W == 0 || (unsigned(top + term.down) < H && unsigned(left + term.right) < W);
      read_floats<1>(&next_x[j / LINES], x + (corner + term.offset), is_inside);
    }
  };

  float sums[TILE_ROWS][TILE_COLS] = {};
  const int first = size_t(split) * STEPS / SPLITS, last = size_t(split + 1) * STEPS / SPLITS;
  read(first);
#pragma unroll 1
  for (int step = first; step < last; ++step) {
    Stage& stage = stages[step % 2];
#pragma unroll
    for (int i = 0; i < BLOCK_ROWS; i += LINES) stage.dy[k][line + i] = next_dy[i / LINES];
#pragma unroll
    for (int j = 0; j < BLOCK_COLS; j += LINES) {
      const bool is_bias = j == TERMS % BLOCK_COLS / LINES * LINES && first_term + line + j == TERMS;
      stage.x[k][line + j] = is_bias ? 1 : next_x[j / LINES];
    }
    __syncthreads();  // this stage is whole, and everyone has finished with the other
    if (step + 1 < last) read(step + 1);
    multiply(sums, stage);
  }

#pragma unroll
  for (int i = 0; i < TILE_ROWS; ++i)
#pragma unroll
    for (int j = 0; j < TILE_COLS; ++j)
      if (const int row = first_row + row_of(i), term = first_term + column_of(j); row < GROUP_OUTPUTS && term <= TERMS)
        Gradients{dw, dbias, partials}.write(split, group * GROUP_OUTPUTS + row, term, sums[i][j]);
}
