// Fourier transforms of whole images. A block takes one channel of IMAGES images.
//
// Transforming the rows leaves HALF columns, since each row has a half spectrum. Transforming column v then
// leaves SIDE places u. Column 0 is special: it holds two real columns, the rows' frequencies 0 and HALF, and
// becomes their two half spectra.
#pragma once
#include "async_copy.cuh"
#include "fft_line.cuh"

// One image in shared memory, where a pair of rows is transformed in place. As pixels, the upper row is the real
// part and the lower row the imaginary part. As frequencies, the upper row's half spectrum comes first.
template <int ROWS, int WIDTH>
struct Picture {
  static constexpr int PAIRS = (ROWS + 1) / 2;
  Complex pairs[PAIRS][SIDE];
  Complex gap;  // neighbouring threads take neighbouring images, which this puts in different banks

  __device__ Complex& frequency(int row, int v) { return pairs[row / 2][row % 2 * HALF + v]; }
  __device__ real& pixel(unsigned i) {
    const unsigned row = i / WIDTH;
    return reinterpret_cast<real*>(&pairs[row / 2][i % WIDTH])[row % 2];
  }
};

// What a filter multiplies frequency (u, v) by. The exponent is positive because the filter is not flipped.
// The shift by PAD and the inverse transform's scale are included, so they cost nothing later.
__device__ inline Complex response(const real* taps, int u, int v) {
  double re = 0, im = 0;
  for (int i = 0; i < K * K; ++i) {
    const int turns = u * (i / K - PAD) + v * (i % K - PAD), k = SIDE & (SIDE - 1) ? turns % SIDE : turns & (SIDE - 1);
    // Not from a static Circle: NVRTC 13.0 leaves such a table all zeros, without a word.
    const double angle = PI * k / HALF;
    re += taps[i] * cos(angle);
    im += taps[i] * sin(angle);
  }
  return {real(re / (SIDE * SIDE)), real(im / (SIDE * SIDE))};
}

// Calls `write(u, v, factors)` with the three real factors of each place of one filter. SIGN is that of F.im in p1.
template <int SIGN, class Write>
__device__ __forceinline__ void for_each_factor(const real* __restrict__ w, int m, int c, Write write) {
#pragma unroll 1
  for (int place = 0; place < SIDE * HALF; ++place) {
    const int u = place / HALF, v = place % HALF;
    real factors[3] = {};
    if (m < M && c < C) {
      const real* taps = w + size_t(m * C + c) * K * K;
      const int down = v > 0 ? u : u % HALF, across = v > 0 ? v : u / HALF * HALF;  // the place's frequency
      const Complex f = response(taps, down, across);
      if (v == 0 && down == 0)  // two real frequencies share the place, and each has a real factor of its own
        factors[1] = f.re, factors[2] = response(taps, HALF, across).re;
      else if (SIGN > 0)
        factors[0] = f.im, factors[1] = f.re + f.im, factors[2] = f.re - f.im;
      else
        factors[0] = f.im, factors[1] = f.re - f.im, factors[2] = f.re + f.im;
    }
    write(u, v, factors);
  }
}

// Returns this thread's column of one picture's spectrum, once the copies that fill `inputs` have arrived.
template <int ROWS, int WIDTH>
__device__ __forceinline__ Line<SIDE> transform_pictures(Picture<ROWS, WIDTH>* inputs) {
  using Input = Picture<ROWS, WIDTH>;
  commit_copies();
  wait_for_copies<0>();
  __syncthreads();

  const int image = threadIdx.x % IMAGES, pair = threadIdx.x / IMAGES;
  Input& picture = inputs[image];
  if (pair < Input::PAIRS) {
    Line<SIDE> rows = {};
#pragma unroll
    for (int s = 0; s < WIDTH; ++s) rows.at[s] = picture.pairs[pair][s];
    rows = separate(fft<FORWARD>(rows));
#pragma unroll
    for (int s = 0; s < SIDE; ++s) picture.pairs[pair][s] = rows.at[s];
  }
  __syncthreads();

  const int v = threadIdx.x / IMAGES;
  Line<SIDE> column = {};
#pragma unroll
  for (int r = 0; r < ROWS; ++r) column.at[r] = picture.frequency(r, v);
  column = fft<FORWARD>(column);
  if (v == 0) column = separate(column);
  return column;
}

// Returns this thread's column of one image's spectrum. Neighbouring threads move neighbouring pixels, but transform
// the same line of neighbouring images, so both x and the spectra are met in the order that they lie in memory.
__device__ __forceinline__ Line<SIDE> forward_column(const real* __restrict__ x, int B) {
  using Input = Picture<H, W>;
  extern __shared__ Input inputs[];
  const int first = blockIdx.x * IMAGES, c = blockIdx.y;
  for (int i = threadIdx.x; i < 2 * Input::PAIRS * W; i += TRANSFORM_THREADS) {  // an odd H gains a row of zeros
    const real* from = x + ((first * C + c) * H * W + i);
#pragma unroll
    for (int b = 0; b < IMAGES; ++b)
      copy_async<sizeof(real)>(&inputs[b].pixel(i), from + b * C * H * W, i < H * W && first + b < B && c < C);
  }
  return transform_pictures(inputs);
}

using Output = Picture<H_OUT, W_OUT>;

// Undoes forward_column, into the block's `outputs`. What lies beyond H_OUT x W_OUT is dropped.
__device__ __forceinline__ void invert_columns(Output* outputs, Line<SIDE> column) {
  const int image = threadIdx.x % IMAGES, v = threadIdx.x / IMAGES;
  Output& picture = outputs[image];
  if (v == 0) column = combine(column);
  column = fft<INVERSE>(column);
#pragma unroll
  for (int r = 0; r < 2 * Output::PAIRS; ++r) picture.frequency(r, v) = column.at[r];
  __syncthreads();

  const int pair = threadIdx.x / IMAGES;
  if (pair < Output::PAIRS) {
    Line<SIDE> rows;
#pragma unroll
    for (int s = 0; s < SIDE; ++s) rows.at[s] = picture.pairs[pair][s];
    rows = fft<INVERSE>(combine(rows));
#pragma unroll
    for (int s = 0; s < W_OUT; ++s) picture.pairs[pair][s] = rows.at[s];
  }
  __syncthreads();
}
