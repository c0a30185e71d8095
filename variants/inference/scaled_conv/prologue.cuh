// What becomes of one element of x before it is multiplied.
#pragma once
#include "epilogue.cuh"

template <class Number>
__device__ inline Number prologue(Number x, Number scale, Number shift, Number gate) {
  if (NORM) x = x * scale + shift;
  if (GATED) x *= gate;
#ifdef GENERATED_PROLOGUE  // from a model's own operations, in the place of ReLU
  return [](const Number y0) -> Number { GENERATED_PROLOGUE }(x);
#else
  return activate<RECTIFIED ? ACTIVATE_RELU : NO_ACTIVATION>(x);
#endif
}
