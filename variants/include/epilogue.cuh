// The activations that can end a layer, numbered as the shape's ACTIVATION is.
#pragma once

inline namespace kernellab {

enum Activation { NO_ACTIVATION, ACTIVATE_RELU, ACTIVATE_RELU6, ACTIVATE_SILU, ACTIVATE_HARDSWISH, ACTIVATE_GELU };

__device__ inline double activate_logistic(double y) { return 1 / (1 + exp(-y)); }
__device__ inline double activate_gelu(double y) { return y / 2 * erfc(y * -0.70710678118654752); }

// An activation runs once for each output, and can cost more than a short sum. So on a card, floats get the hardware's
// own exponential and reciprocal, which keep these within a few units in the last place of 1.
#ifdef __CUDACC__
__device__ inline float activate_logistic(float y) { return __fdividef(1, 1 + __expf(-y)); }
__device__ inline float activate_gelu(float y) {
  // A minimax fit of the logarithm, in base 2, of the normal distribution's tail beyond `a`.
  const float a = fminf(fabsf(y), 6);
  float fit = 2.38622906e-5f * a - 6.89346227e-4f;
  fit = ((((fit * a + 7.82351661e-3f) * a - 5.30276783e-2f) * a - 0.459041506f) * a - 1.15112185f) * a - 1;
  float tail;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(tail) : "f"(fit));
  return (y < 0 ? 0 : y) - a * tail;
}
#endif

// Comparisons rather than fmaxf, which would turn a NaN into 0 and hide it.
template <int KIND, class Number>
__device__ inline Number activate(Number y) {
#ifdef GENERATED_ACTIVATION  // from a model's own operations, in the place of SiLU
  if constexpr (KIND == ACTIVATE_SILU) return [](const Number y0) -> Number { GENERATED_ACTIVATION }(y);
#endif
  constexpr Number zero = 0, one = 1, six = 6;
  if constexpr (KIND == ACTIVATE_RELU) return y < zero ? zero : y;
  else if constexpr (KIND == ACTIVATE_RELU6) return y < zero ? zero : y > six ? six : y;
  else if constexpr (KIND == ACTIVATE_SILU) return y * activate_logistic(y);
  else if constexpr (KIND == ACTIVATE_HARDSWISH) return y * activate<ACTIVATE_RELU6>(y + 3) * (one / six);
  else if constexpr (KIND == ACTIVATE_GELU) return activate_gelu(y);
  else return y;
}

}  // namespace kernellab
