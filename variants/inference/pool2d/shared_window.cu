/* kernellab
op = "pool2d"
idea = "A thread takes a vector of channels, and the lanes of a warp share a large window."
supports = ["rectangular", "AVERAGE", "X_GAP"]
dtype = ["float32", "float16", "bfloat16"]
layout = ["nchw", "nhwc"]
precision = ["fp32", "fp64"]
define = [
  "C", "H", "W", "H_OUT", "W_OUT", "K_H", "K_W", "STRIDE_H", "STRIDE_W", "PAD_H", "PAD_W", "AVERAGE", "NHWC",
  "REAL_BYTES", "BFLOAT", "X_GAP",
]
when = [
  "NHWC or not X_GAP",
  "B * (C + X_GAP) * max(H * W, 32 * H_OUT * W_OUT) < 2**31  # indices are 32-bit",
  "LANES == 1 or 4 * LANES <= K_H * K_W",
]

[params]
LANES = [8, 1, 32, 4]  # threads that share a window

[derived]
VECTOR = "gcd(C, X_GAP, 16 // REAL_BYTES) if NHWC else 1"
WINDOWS = "B * C * H_OUT * W_OUT // VECTOR"

[[launch]]
kernel = "pool"
args = ["y", "x", "WINDOWS"]
block = [128]
grid = ["ceil_div(WINDOWS * LANES, 128)"]
*/
#define ACTIVATION 0
#define RESIDUAL 0
#include "as_floats.cuh"
#include "dependent_launch.cuh"

// As in PyTorch, a NaN is the maximum of its window.
__device__ inline Sum combine(Sum a, Sum b) { return AVERAGE ? a + b : a > b || a != a ? a : b; }

__global__ void pool(real* __restrict__ y, const real* __restrict__ x, int windows) {
  await_previous_kernel();
  const unsigned thread = blockIdx.x * 128 + threadIdx.x, lane = thread % LANES;
  const unsigned first = min(thread / LANES, windows - 1u) * VECTOR;  // spare threads still take part in the shuffles
  constexpr unsigned pitch = NHWC ? C : 1;                            // from one pixel to the next
  const unsigned pixel = first / pitch % (H_OUT * W_OUT), plane = first / (pitch * H_OUT * W_OUT);
  const int top = pixel / W_OUT * STRIDE_H - PAD_H, left = pixel % W_OUT * STRIDE_W - PAD_W;

  Sum pooled[VECTOR];
  for (Sum& value : pooled) value = AVERAGE ? 0 : -__int_as_float(0x7f800000);
#pragma unroll 9
  for (int first_tap = 0; first_tap < K_H * K_W; first_tap += LANES) {
    const unsigned tap = first_tap + lane, row = top + tap / K_W, column = left + tap % K_W;
    const bool exists = tap < K_H * K_W && row < H && column < W;
    Sum values[VECTOR];
    read_floats<VECTOR>(values, x + (((plane * H + row) * W + column) * (pitch + X_GAP) + first % pitch), exists);
    for (int v = 0; v < VECTOR; ++v) pooled[v] = exists ? combine(pooled[v], values[v]) : pooled[v];
  }
  for (Sum& value : pooled) {
    for (int distance = 1; distance < LANES; distance *= 2) value = combine(value, __shfl_xor_sync(~0u, value, distance));
    if (AVERAGE) value /= K_H * K_W;
  }
  if (lane == 0 && thread / LANES < windows) write_floats<VECTOR>(y + first, pooled);
}
