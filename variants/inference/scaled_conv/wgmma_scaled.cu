/* kernellab
op = "scaled_conv"
idea = "Each stage's pixels are scaled in shared memory, while the tensor cores multiply the stage before it."
parent = "naive"
include = ["as_pixels.toml", "tensor_layer.toml", "hopper/layer.toml"]
define = ["C", "NORM", "GATED", "RECTIFIED", "REAL_BYTES"]
when = [
  "REAL_BYTES == 2 and C % 8 == X_GAP % 8 == 0  # it takes 16-bit channels eight at a time",
  "not USE_SETMAXNREG",
  "SPLITS == 1 or 2 * SPLITS <= STEPS and BLOCKS <= 1.5 * SMS  # splitting pays for long sums with few tiles",
  "SPLITS == 1 or round_up(BLOCK_PIXELS, 8 * SPLITS) * BLOCK_CHANNELS * 4 < STAGES * STAGE_BYTES",
]

[params]
MAX_PIXELS = [96, 128, 64, 48, 32, 16]
RESIDENT = [2, 1, 3]
SPLITS = [1, 2, 4]  # blocks that share a tile's sum, as in wgmma_split

[derived]
CLUSTER = "SPLITS"
BLOCKS = "SPLITS * TILES"
FITTING_STAGES = "((SHARED_LIMIT + 1024) // RESIDENT - 2048 - FACTOR_BYTES) // STAGE_BYTES"
STAGES = "min(FITTING_STAGES, max(3, STEPS), 12)"
SHARED_BYTES = "STAGES * STAGE_BYTES + 1024 + FACTOR_BYTES"

[tensor_map.x_map]
of = "x"
sizes = ["C", "PIXELS"]
strides = ["C + X_GAP"]
box = ["DEPTH // 2", "BLOCK_PIXELS"]
swizzle = "DEPTH"

[[launch]]
kernel = "product"
args = ["y", "x_map", "packed", "bias", "residual", "scale", "shift", "gate", "PIXELS"]
block = ["THREADS"]
grid = ["BLOCKS"]
shared = "SHARED_BYTES"
*/
// wgmma reads the pixels from shared memory by itself, so they are changed where TMA has put them. These layers mostly
// wait for memory, which hides that work.
#include "as_floats.cuh"
#include "dependent_launch.cuh"
#include "hopper/exchange.cuh"
#include "hopper/layer.cuh"
#include "hopper/ring.cuh"
#include "prologue.cuh"

constexpr int CONSUMERS = 32 * WARPS, PIECES = DEPTH / 16;  // a piece is 16 bytes, or 8 channels, of one pixel

// They lie behind the ring, and arrive with its first stage.
struct alignas(16) Factors {
  float scale[NORM ? C : 4], shift[NORM ? C : 4];
  real gate[GATED ? IMAGES : 1][GATED ? C : 8];

  __device__ void apply(Stage& stage, int step, unsigned first_pixel) const {
    // The swizzle repeats every 64 pieces, so all the pieces of a thread are of the same channels.
    const int channel = (step * PIECES + (threadIdx.x ^ threadIdx.x / 8) % PIECES) * 8;
    if (channel >= C) return;
    float scales[8], shifts[8], gates[8], values[8];
    read_floats<8>(scales, scale + channel, NORM);
    read_floats<8>(shifts, shift + channel, NORM);
#pragma unroll
    for (int turn = 0; turn < BLOCK_PIXELS * PIECES; turn += CONSUMERS) {
      const unsigned piece = turn + threadIdx.x, pixel = first_pixel + piece / PIECES;
      if (piece >= BLOCK_PIXELS * PIECES) break;
      real* place = reinterpret_cast<real*>(stage.pixels) + piece * 8;
      read_floats<8>(values, place);
      read_floats<8>(gates, gate[min(pixel, PIXELS - 1u) / AREA - first_pixel / AREA] + channel, GATED);
#pragma unroll
      for (int i = 0; i < 8; ++i) values[i] = prologue(values[i], scales[i], shifts[i], gates[i]);
      write_floats<8>(place, values);
    }
  }
};

__global__ void __launch_bounds__(THREADS, RESIDENT)
#if SPLITS > 1
__cluster_dims__(SPLITS)
#endif
product(real* y, const __grid_constant__ TensorMap x, const float* packed, const real* bias, const real* residual,
        const float* scale, const float* shift, const real* gate, int pixels) {
  await_previous_kernel(packed, bias, &x);
  const LayerOutput output = {y, bias, residual, pixels};
  auto& ring = Ring<Stage, STAGES>::open(WARPS);
  auto& factors = *reinterpret_cast<Factors*>(ring.empty + STAGES);

  const Tile tile(blockIdx.x / SPLITS);
  const int first = blockIdx.x % SPLITS * STEPS / SPLITS, turns = (blockIdx.x % SPLITS + 1) * STEPS / SPLITS - first;
  Sums sums = tile.zeros();

  const auto producer = [&] {
    const int image = tile.first_pixel / AREA, gate_bytes = min(IMAGES, pixels / AREA - image) * C * sizeof(real);
    for (int turn = 0; turn < turns; ++turn) {
      auto [stage, full] = ring.wait_until_empty(turn);
      full.arrive_and_expect(stage_bytes(first + turn) + (turn == 0) * (NORM * 8 * C + GATED * gate_bytes));
      tile.copy_pixels(stage, x, first + turn, full);
      tile.copy_weights(stage, packed, first + turn, full);
      if (turn == 0 && NORM) copy_bytes(factors.scale, scale, 4 * C, full), copy_bytes(factors.shift, shift, 4 * C, full);
      if (turn == 0 && GATED) copy_bytes(factors.gate, gate + size_t(image) * C, gate_bytes, full);
    }
  };
  const auto consumer = [&] {
    const int group = warpgroup();
    if (SPLITS == 1) sums.start(output);
    pin_registers(sums.at);
    int turn = 0;
#pragma unroll 1
    for (; turn < turns; ++turn) {
      if (!ring.try_wait_until_full(turn)) break;
      factors.apply(ring.stage(turn), first + turn, tile.first_pixel);
      publish_stores();
      asm volatile("bar.sync 1, %0;" ::"n"(CONSUMERS) : "memory");  // every warpgroup reads all the pixels
      start_products(sums, ring.stage(turn), first + turn, group);
      wgmma_wait<1>();  // all but this step's
      if (turn > 0) ring.release(turn - 1);
    }
    finish_products(sums, /* timed out: */ turn < turns);
    if (SPLITS == 1) sums.store(output);
  };
  split_roles<WARPS, false>(producer, consumer);

  if constexpr (SPLITS > 1) {
    auto& exchange = reinterpret_cast<Exchange<SPLITS, CONSUMERS, DOWN, BLOCK_PIXELS / 8>&>(ring.stages);
    exchange.open();
    if (threadIdx.x >= CONSUMERS) return;  // the producer has no sums
    exchange.send(sums);
    exchange.add_and_store(sums, output);
  }
}
