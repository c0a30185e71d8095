/* kernellab
op = "conv"
idea = "Wide depthwise filters on tensor cores: sliding a filter along a row is a product with a Toeplitz matrix."
parent = "grouped"
include = ["any_conv.toml"]
dtype = ["float16", "bfloat16"]
coarsening = "4 * TILE_H * ACROSS"
when = [
  "ARCH >= (80 if BFLOAT else 75)  # older tensor cores lack these instructions",
  "C == GROUPS and M == GROUPS  # each output channel must have one input channel of its own",
  "STRIDE_H == 1 and STRIDE_W == 1 and K_W >= 3  # the matrix is for filters that move one pixel at a time",
  "W % 2 == 0 and W_OUT % 2 == 0  # pixels are copied in pairs",
  "K_H * STEPS <= 40  # the filter's matrices must fit in registers",
  "TILE_H * ACROSS <= 16 and (K_H > 1 or TILE_H == 1)",
  "TILE_H * ACROSS >= 3 or B * C * H * W < 2**22  # in a large layer, so little work would not repay the addresses",
  "round_up(W_OUT, BLOCK_W) <= 1.15 * round_up(W_OUT, 8)",
  "TILE_H == 1 or (round_up(B * PERIOD, BLOCK_H) <= 1.15 * B * PERIOD and BLOCKS >= 2 * SMS)",
  "SHARED_BYTES <= SHARED_LIMIT",
]

[params]
WARPS = [7, 4, 8, 2, 1]  # a block's outputs: columns, of which each warp
ACROSS = [1, 8, 4, 2]    # takes this many times 8,
TILE_H = [5, 3, 1]       # and this many times 16 rows

[derived]
THREADS = "32 * WARPS"
BLOCK_H = "16 * TILE_H"
BLOCK_W = "8 * WARPS * ACROSS"
PERIOD = "max(H + PAD_H, H_OUT)"  # an image's rows in the tall picture, with the padding that it shares with the next
BLOCKS_ACROSS = "ceil_div(W_OUT, BLOCK_W)"
BLOCKS = "ceil_div(B * PERIOD, BLOCK_H) * C * BLOCKS_ACROSS"
# The widest vectors that stay aligned. The patch starts BEFORE columns to the left of the block's outputs.
READ = "gcd(W, 4)"
WRITE = "gcd(W_OUT, 8)"
BEFORE = "round_up(PAD_W, READ)"
STEPS = "ceil_div(BEFORE - PAD_W + 7 + REACH_W, 16)"
ROWS = "BLOCK_H + REACH_H - 1"
SPAN = "BLOCK_W - 8 + 16 * STEPS"
PITCH = "SPAN + 8 - SPAN % 16"  # an odd number of 16 bytes, as TILE_H is odd, so that 8 strips meet no bank twice
SHARED_BYTES = "ROWS * PITCH * 2"
REGISTERS = "round_up(4 * TILE_H * ACROSS + 2 * K_H * STEPS + 22, 8)"
RESIDENT = "resident_blocks(THREADS, REGISTERS, 1536 // THREADS, 16)"

[workspace]
packed = "C * K_H * STEPS * 128"

[[prepare]]
kernel = "pack"
args = ["packed", "w"]
block = [128]
grid = ["C"]

[[launch]]
kernel = "conv"
args = ["y", "x", "packed", "bias", "residual", "B"]
block = ["THREADS"]
grid = ["BLOCKS"]
shared = "SHARED_BYTES"
*/
// Eight neighbouring outputs are a row of pixels times a matrix whose column n holds the filter's row, moved
// down by n. Most of that matrix is zeros, but tensor cores are so much faster that it pays.
//
//                                            | w0  .  .     |
//                                            | w1 w0  .     |
//   [ y0 y1 y2 ... ]  =  [ x0 x1 x2 ... ]  * | w2 w1 w0 ... |
//                                            |  . w2 w1     |
//                                            |  .  . w2     |
//
// Think of one channel of all the images as one tall picture. A block cuts BLOCK_H rows of it into 16 strips, and
// the product's rows are one row from each strip. So the same loads serve every row of the filter.
#include "dependent_launch.cuh"
#include "row_products.cuh"

// A block takes one channel.
__global__ void pack(real* packed, const real* w) {
  Filter::pack(packed + size_t(blockIdx.x) * Filter::SIZE, [&](int p, int k, int n) {
    const int offset = k - n - (BEFORE - PAD_W);
    const bool is_tap = offset >= 0 && offset < REACH_W && offset % DILATION_W == 0;
    return is_tap ? w[(size_t(blockIdx.x) * K_H + p) * K_W + offset / DILATION_W] : real(0.0f);
  });
}

// A place in channel c of a tensor [B, C, HEIGHT, WIDTH], whose images each start GAP rows into their period.
template <int HEIGHT, int WIDTH, int GAP>
struct Pixel {
  int index;
  bool exists;

  __device__ Pixel(unsigned tall_row, int column, int c, int B) {
    const unsigned b = tall_row / PERIOD, row = tall_row % PERIOD - GAP;
    index = ((b * C + c) * HEIGHT + row) * WIDTH + column;
    exists = b < B && row < HEIGHT && unsigned(column) < WIDTH;
  }
};
using Input = Pixel<H, W, PAD_H>;
using Output = Pixel<H_OUT, W_OUT, 0>;

// Shares out HEIGHT rows of WIDTH elements, VECTOR at a time, by calling `move(row, column)`.
template <int HEIGHT, int WIDTH, int VECTOR, class Move>
__device__ inline void for_each_vector(Move move) {
  constexpr unsigned across = WIDTH / VECTOR;
#pragma unroll
  for (int turn = 0; turn < HEIGHT * across; turn += THREADS) {
    const unsigned i = turn + threadIdx.x;
    if (turn + THREADS > HEIGHT * across && i >= HEIGHT * across) break;
    // Where the threads cover whole rows, each keeps its column, and the compiler works that out once.
    if (THREADS % across == 0) move(turn / across + threadIdx.x / across, threadIdx.x % across * VECTOR);
    else move(i / across, i % across * VECTOR);
  }
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
conv(real* __restrict__ y, const real* __restrict__ x, const real* __restrict__ packed,
     const real* __restrict__ bias, const real* __restrict__ residual, int B) {
  await_previous_kernel(packed, bias);
  extern __shared__ __align__(16) real patch[];  // [ROWS][PITCH] pixels, and later outputs
  const int left = blockIdx.x % BLOCKS_ACROSS * BLOCK_W, c = blockIdx.x / BLOCKS_ACROSS % C;
  const int top = blockIdx.x / (BLOCKS_ACROSS * C) * BLOCK_H;
  for_each_vector<ROWS, SPAN, READ>([&](int i, int j) {
    const Input pixel(top + i, left - BEFORE + j, c, B);
    copy_async<2 * READ>(patch + i * PITCH + j, x + pixel.index, pixel.exists);
  });
  commit_copies();

  const Filter filter(packed + size_t(c) * Filter::SIZE);
  const float start = BIAS ? float(bias[c]) : 0;
  float sum[ACROSS][TILE_H][4];
#pragma unroll
  for (int i = 0; i < ACROSS * TILE_H * 4; ++i) sum[i / (4 * TILE_H)][i / 4 % TILE_H][i % 4] = start;
  wait_for_copies<0>();
  __syncthreads();  // the patch is whole

  const int lane = threadIdx.x % 32, first_column = threadIdx.x / 32 * ACROSS * 8;
  const real* strip = patch + lane % 16 * TILE_H * PITCH + first_column + lane / 16 * 8;
#pragma unroll
  for (int a = 0; a < ACROSS; ++a)
    add_rows(sum[a], filter, [&](int i, int step) { return strip + i * PITCH + a * 8 + step * 16; });
  __syncthreads();  // everyone has finished with it

  // A lane has 4 bytes of each row, so the outputs pass through shared memory to leave in whole lines.
#pragma unroll
  for (int a = 0; a < ACROSS; ++a)
#pragma unroll
    for (int r = 0; r < TILE_H; ++r)
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int i = (half * 8 + lane_group()) * TILE_H + r, j = first_column + a * 8 + 2 * lane_member();
        const Output output(top + i, left + j, c, B);
        write_outputs<2>(patch + i * PITCH + j, &sum[a][r][2 * half], residual + output.index, output.exists);
      }
  __syncthreads();
  for_each_vector<BLOCK_H, BLOCK_W, WRITE>([&](int i, int j) {
    const Output output(top + i, left + j, c, B);
    if (output.exists) copy_elements<WRITE>(y + output.index, patch + i * PITCH + j);
  });
}
