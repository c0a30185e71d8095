// Feeds the tensor cores: while one step is multiplied, the next STAGES - 1 are on their way into shared memory.
// It is the pipeline of tile_product.cuh and gather.cuh, for the Stage of tensor_cores.cuh.
#pragma once
#include "async_copy.cuh"
#include "tensor_cores.cuh"

// The input pixels under one output pixel's filter.
struct Window {
  const float* corner;
  int top, left;

  Window() = default;
  __device__ Window(const float* x, unsigned column, int B) {
    column = min(column, unsigned(B) * PIXELS - 1);  // columns past the end repeat the last
    top = column % PIXELS / W_OUT * STRIDE - PAD;
    left = column % W_OUT * STRIDE - PAD;
    corner = x + size_t(column / PIXELS) * (C * H * W) + (top * W + left);
  }

  __device__ bool has(int tap) const {
    return PAD == 0 || (unsigned(top + tap / K) < H && unsigned(left + tap % K) < W);
  }

  __device__ const float* at(int tap, int c) const { return corner + (tap / K * W + tap % K) + c * (H * W); }
};

// The weights are packed just as shared memory holds them, so this is a plain copy.
__device__ inline void fetch_weights(Stage& stage, const float* packed, int step) {
  constexpr int count = sizeof(Weights) / sizeof(float);
  const float* from = packed + size_t(first_map() / BLOCK_ROWS * STEPS + step) * count;
#pragma unroll
  for (int first = 0; first < count; first += 4 * THREADS) {
    const int i = first + 4 * threadIdx.x;
    if (count % (4 * THREADS) == 0 || i < count) copy_async<16>(reinterpret_cast<float*>(&stage.left) + i, from + i);
  }
}

// LANES threads stand side by side, and each gathers a few rows of the columns whose windows it holds.
__device__ inline void fetch_pixels(Stage& stage, const Window (&windows)[BLOCK_COLS / LANES], int step) {
  constexpr int rows = DEPTH / (THREADS / LANES);
  const unsigned first_row = threadIdx.x / LANES * rows, first_k = step * DEPTH + first_row;
#pragma unroll
  for (int i = 0; i < rows; ++i) {
    // Where a thread's rows cannot straddle two taps, one test of the image's edge serves them all.
    const unsigned k = C % rows ? first_k + i : first_k;
    const int tap = k / C, c = k % C, further = C % rows ? 0 : i * (H * W);
#pragma unroll
    for (int j = 0; j < BLOCK_COLS / LANES; ++j)
      copy_async<4>(&stage.right[first_row + i][j * LANES + threadIdx.x % LANES], windows[j].at(tap, c) + further,
                    (TERMS % DEPTH == 0 || k < TERMS) && windows[j].has(tap));
  }
}

// Calls `use(stage)` for each step of the block's tile, once that step has arrived.
template <class Use>
__device__ inline void for_each_step(const float* x, const float* packed, int B, Use use) {
  extern __shared__ Stage stages[];
  Window windows[BLOCK_COLS / LANES];
#pragma unroll
  for (int j = 0; j < BLOCK_COLS / LANES; ++j)
    windows[j] = Window(x, first_column() + j * LANES + threadIdx.x % LANES, B);

  const auto fetch = [&](int step) {
    if (step < STEPS) {
      fetch_weights(stages[step % STAGES], packed, step);
      fetch_pixels(stages[step % STAGES], windows, step);
    }
    commit_copies();  // even an empty group, so that the wait below always counts the same
  };
#pragma unroll
  for (int step = 0; step < STAGES - 1; ++step) fetch(step);
#pragma unroll 1
  for (int step = 0; step < STEPS; ++step) {
    wait_for_copies<STAGES - 2>();
    __syncthreads();  // this step has arrived, and everyone has finished the last one
    fetch(step + STAGES - 1);
    use(stages[step % STAGES]);
  }
}
