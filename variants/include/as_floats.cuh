// Vector loads and stores that turn a tensor's elements into floats and back, so that one kernel serves
// float32, float16 and bfloat16. The header must define REAL_BYTES, BFLOAT, ACTIVATION and RESIDUAL.
#pragma once
#include "aligned.cuh"
#include "epilogue.cuh"

inline namespace kernellab {

#if REAL_BYTES == 8
using Sum = double;
#else
using Sum = float;  // for 16-bit tensors too
#endif

// Two 16-bit elements travel in one word, the first in its low half.
#if REAL_BYTES == 2 && BFLOAT
__device__ inline float widen(unsigned short bits) { return __uint_as_float(unsigned(bits) << 16); }
__device__ inline unsigned round_pair(float first, float second) {
  const __nv_bfloat162 pair = __floats2bfloat162_rn(first, second);
  return __bfloat16_as_ushort(pair.x) | unsigned(__bfloat16_as_ushort(pair.y)) << 16;
}
#elif REAL_BYTES == 2
__device__ inline float widen(unsigned short bits) { return __half2float(__ushort_as_half(bits)); }
__device__ inline unsigned round_pair(float first, float second) {
  const __half2 pair = __floats2half2_rn(first, second);
  return __half_as_ushort(pair.x) | unsigned(__half_as_ushort(pair.y)) << 16;
}
#endif

// Reads COUNT elements from an address that is a multiple of their size, or gives zeros if it is not `valid`.
template <int COUNT, class Element>
__device__ inline void read_floats(Sum* to, const Element* from, bool valid = true) {
#if REAL_BYTES == 2
  if constexpr (sizeof(Element) == 2 && COUNT > 1) {
    Aligned<unsigned, COUNT / 2> pairs = {};
    if (valid) pairs = *reinterpret_cast<const decltype(pairs)*>(from);
#pragma unroll
    for (int i = 0; i < COUNT; ++i) to[i] = widen(pairs.at[i / 2] >> i % 2 * 16);
    return;
  }
#endif
  Aligned<Element, COUNT> elements = {};
  if (valid) elements = *reinterpret_cast<const decltype(elements)*>(from);
#pragma unroll
  for (int i = 0; i < COUNT; ++i) to[i] = Sum(elements.at[i]);
}

template <int COUNT, class Element>
__device__ inline void write_floats(Element* to, const Sum* values) {
#if REAL_BYTES == 2
  if constexpr (sizeof(Element) == 2 && COUNT > 1) {
    Aligned<unsigned, COUNT / 2> pairs;
#pragma unroll
    for (int i = 0; i < COUNT; i += 2) pairs.at[i / 2] = round_pair(values[i], values[i + 1]);
    *reinterpret_cast<decltype(pairs)*>(to) = pairs;
    return;
  }
#endif
  Aligned<Element, COUNT> elements;
#pragma unroll
  for (int i = 0; i < COUNT; ++i) elements.at[i] = Element(values[i]);
  *reinterpret_cast<decltype(elements)*>(to) = elements;
}

// The end of the epilogue for COUNT neighbouring outputs: adds the residual, activates, rounds and writes.
template <int COUNT>
__device__ inline void write_outputs(real* to, const Sum* sums, const real* residual, bool has_residual = true) {
  Sum values[COUNT];
  if (RESIDUAL) read_floats<COUNT>(values, residual, has_residual);
#pragma unroll
  for (int i = 0; i < COUNT; ++i) values[i] = activate<ACTIVATION>(RESIDUAL ? sums[i] + values[i] : sums[i]);
  write_floats<COUNT>(to, values);
}

}  // namespace kernellab
