// How a step's operands get to shared memory: the weights as they were packed, and the pixels straight from x.
#pragma once
#include "as_pixels.cuh"
#include "stage.cuh"

// The largest power of two that divides both.
__host__ __device__ constexpr int common_twos(int a, int b) { return (a | b) & -(a | b); }

// The order of the sum: CHUNK input channels at one tap, the same channels at the next tap, and so on. Steps that
// follow each other thus read nearly the same pixels, and find them in L1.
constexpr int CHUNK = common_twos(X_CHANNELS, STEP_TERMS);

struct Term {
  int tap, input;

  __device__ explicit Term(unsigned k) : tap(k / CHUNK % TAPS), input(k / (CHUNK * TAPS) * CHUNK + k % CHUNK) {}
  __device__ bool exists() const { return TAPS * X_CHANNELS % STEP_TERMS == 0 || input < X_CHANNELS; }
};

// Packs the weights as the stages hold them: [tile of channels][term][channel], padded with zeros.
__global__ void pack(float* packed, const float* w) {
  const Term term(blockIdx.x % (STEPS * STEP_TERMS));
  const int output = blockIdx.x / (STEPS * STEP_TERMS) * BLOCK_CHANNELS + threadIdx.x;
  packed[blockIdx.x * BLOCK_CHANNELS + threadIdx.x] =
      output < Y_CHANNELS && term.exists() ? w[weight_index(output, term.input, term.tap)] : 0;
}

// A thread copies the same few pixels in every step, so it finds their windows once. Padding becomes zeros.
// Neighbouring threads read neighbouring addresses: LANES take pixels or, where x has its channels last, 8 take terms.
struct Gather {
  static constexpr int APART = TRANSPOSES ? THREADS / 8 : LANES * COPY_PIXELS, WINDOWS = (BLOCK_PIXELS + APART - 1) / APART;
  static constexpr int TERM_STRIDE = TRANSPOSES ? 8 : 1, TERMS_EACH = STEP_TERMS / (TRANSPOSES ? 8 : THREADS / LANES);
  const int first_pixel = TRANSPOSES ? threadIdx.x / 8 : threadIdx.x % LANES * COPY_PIXELS;
  const int first_term = TRANSPOSES ? threadIdx.x % 8 : threadIdx.x / LANES * TERMS_EACH;
  Window windows[WINDOWS];

  // Pixels past the last repeat it, and their sums are dropped.
  __device__ Gather(int first_of_block, int pixels) {
#pragma unroll
    for (int n = 0; n < WINDOWS; ++n)
      windows[n] = Window(min(first_of_block + first_pixel + n * APART, pixels - COPY_PIXELS));
  }

  static __device__ int index_in_x(const Window& window, Term term) {
#if X_PLANE > 1
    return window.pixel_of_x(term.tap) + (window.image * (X_CHANNELS - 1) + term.input) * X_PLANE;
#else
    return window.pixel_of_x(term.tap) * X_CHANNELS + term.input;
#endif
  }

  // Starts those of the thread's TERMS_EACH x WINDOWS copies that `is_due(n)` picks.
  template <class IsDue>
  __device__ void copy_pixels(Stage& stage, const float* x, int step, IsDue is_due) const {
    // A run of terms has one tap, and so shares the test of the image's edge.
    constexpr int run = CHUNK < TERM_STRIDE ? 1 : common_twos(CHUNK / TERM_STRIDE, TERMS_EACH);
#pragma unroll
    for (int done = 0; done < TERMS_EACH; done += run) {
      const int k = first_term + done * TERM_STRIDE;
      const Term term(step * STEP_TERMS + k);
#pragma unroll
      for (int n = 0; n < WINDOWS; ++n) {
        const int pixel = first_pixel + n * APART;
        if ((n + 1) * APART > BLOCK_PIXELS && pixel >= BLOCK_PIXELS) break;
        const float* from = x + index_in_x(windows[n], term);
        const bool is_inside = term.exists() && (!IS_PADDED || windows[n].has(term.tap));
#pragma unroll
        for (int i = 0; i < run * TERM_STRIDE; i += TERM_STRIDE)
          if (is_due(done * WINDOWS + n * run + i / TERM_STRIDE))
            copy_async<4 * COPY_PIXELS>(&stage.pixels[k + i][pixel], from + i * X_PLANE, is_inside);
      }
    }
  }
};
