/* kernellab
op = "conv_pool"
idea = "On wgmma, with the pixels in such an order that a lane holds whole pooling windows."
parent = "naive"
include = ["as_pixels.toml", "tensor_layer.toml", "hopper/layer.toml"]
when = [
  "POOL == 2 and H_OUT % POOL == W_OUT % POOL == 0  # it takes whole windows of 2×2",
  "C > 4 and not REORDERS  # TMA takes pixels of whole 16 bytes",
  "max(PAD, K) < 64 and POOL * STRIDE <= 8  # the limits of an im2col tensor map",
]

[params]
MAX_PIXELS = [256, 192, 128, 64, 32]

[derived]
BLOCK_PIXELS = "round_up(ceil_div(PIXELS, EVEN), 8 * PHASES)"

[tensor_map.x_map]
of = "x"
sizes = ["C", "W", "H", "B"]
box = ["DEPTH // REAL_BYTES", "BLOCK_PIXELS // PHASES"]
swizzle = "DEPTH"
lower = ["-PAD", "-PAD"]
upper = ["(W_OUT - POOL) * STRIDE - PAD - W + 1", "(H_OUT - POOL) * STRIDE - PAD - H + 1"]
steps = [1, "POOL * STRIDE", "POOL * STRIDE", 1]
tf32 = "REAL_BYTES == 4"

[[launch]]
kernel = "product"
args = ["y", "x_map", "packed", "bias", "PIXELS // PHASES", "TILES"]
block = ["THREADS"]
grid = ["BLOCKS"]
shared = "SHARED_BYTES"
*/
// As `wgmma_producer`, but for what it stores. The bias and ReLU keep the order of their inputs, so they can wait
// until the largest is known.
#include "dependent_launch.cuh"
#include "hopper/layer.cuh"
#include "hopper/ring.cuh"

__device__ inline void store_pooled(Sums& sums, const Tile& tile, const LayerOutput& output) {
  constexpr int windows = BLOCK_PIXELS / 4 / PHASES;  // of one lane
#pragma unroll
  for (int j = 0; j < windows; ++j) {
    const int pixel = tile.first_pixel / PHASES + (sums.pixel(j) - tile.first_pixel);
    auto run = output.addends<Sums::RUN>(pixel, sums.first_channel);
#pragma unroll
    for (int i = 0; i < Sums::RUN; ++i) {
      float largest = sums.sum(i, j);
#pragma unroll
      for (int phase = 1; phase < PHASES; ++phase) {
        const float other = sums.sum(i, j + phase * windows);
        largest = largest > other || largest != largest ? largest : other;  // as in PyTorch, a NaN wins
      }
      run.at[i] += largest;
    }
    output.store(pixel, sums.first_channel, run);
  }
}

__global__ void __launch_bounds__(THREADS, RESIDENT)
product(real* y, const __grid_constant__ TensorMap x, const float* packed, const real* bias, int pixels, int tiles) {
  await_previous_kernel(packed, bias, &x);
  const LayerOutput output = {y, bias, nullptr, pixels};
  auto& ring = Ring<Stage, STAGES>::open(WARPS);
  unsigned turn = 0;

  const auto producer = [&] {
    for (int index = blockIdx.x; index < tiles; index += gridDim.x) {
      const Tile tile(index);
      for (int step = 0; step < STEPS; ++step, ++turn) {
        auto [stage, full] = ring.wait_until_empty(turn);
        full.arrive_and_expect(stage_bytes(step));
        tile.copy_pixels(stage, x, step, full);
        tile.copy_weights(stage, packed, step, full);
      }
    }
  };
  const auto consumer = [&] {
    const int group = warpgroup();
    for (int index = blockIdx.x; index < tiles; index += gridDim.x) {
      const Tile tile(index);
      Sums sums = tile.zeros();
      pin_registers(sums.at);
      int step = 0;
#pragma unroll 1
      for (; step < STEPS; ++step, ++turn) {
        if (!ring.try_wait_until_full(turn)) break;
        start_products(sums, ring.stage(turn), step, group);
        wgmma_wait<1>();  // all but this step's
        if (step > 0) ring.release(turn - 1);
      }
      finish_products(sums, /* timed out: */ step < STEPS);
      ring.release(turn - 1);
      store_pooled(sums, tile, output);
    }
  };
  split_roles<WARPS, USE_SETMAXNREG>(producer, consumer);
}
