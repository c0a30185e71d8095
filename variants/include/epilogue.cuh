// The activations that can end a layer, numbered as the shape's ACTIVATION is.
#pragma once

inline namespace kernellab {

enum Activation { NO_ACTIVATION, ACTIVATE_RELU, ACTIVATE_RELU6, ACTIVATE_SILU, ACTIVATE_HARDSWISH, ACTIVATE_GELU };

// Comparisons rather than fmaxf, which would turn a NaN into 0 and hide it.
template <int KIND, class Number>
__device__ inline Number activate(Number y) {
#ifdef GENERATED_ACTIVATION  // from a model's own operations, in the place of SiLU
  if constexpr (KIND == ACTIVATE_SILU) return [](const Number y0) -> Number { GENERATED_ACTIVATION }(y);
#endif
  constexpr Number zero = 0, one = 1, six = 6;
  if constexpr (KIND == ACTIVATE_RELU) return y < zero ? zero : y;
  else if constexpr (KIND == ACTIVATE_RELU6) return y < zero ? zero : y > six ? six : y;
  else if constexpr (KIND == ACTIVATE_SILU) return y / (one + exp(-y));
  else if constexpr (KIND == ACTIVATE_HARDSWISH) return y * activate<ACTIVATE_RELU6>(y + 3) * (one / six);
  else if constexpr (KIND == ACTIVATE_GELU) return y / 2 * (one + erf(y * Number(0.70710678118654752)));
  else return y;
}

}  // namespace kernellab
