// The tensor cores' operands in the problem's class, so that one kernel serves tf32, tf32x3 and fp16.
// The header must define OPERAND_BYTES and OPERAND_PARTS.
#pragma once
#include "mma.cuh"

inline namespace kernellab {

// In tf32x3, the HIGH part of a float is the nearest tf32 number, and the LOW part is what that leaves over.
constexpr int HIGH = 0, LOW = 1;

// A Word is one place of a fragment, and holds IN_WORD terms of the sum. `value(i)` gives the i-th.
#if OPERAND_BYTES == 2
using Word = unsigned;
constexpr int IN_WORD = 2;

template <class Value>
__device__ inline Word word_of(int, Value value) { return round_to_fp16_pair(value(0), value(1)); }
#else
using Word = float;
constexpr int IN_WORD = 1;

template <class Value>
__device__ inline Word word_of(int part, Value value) {
  const float whole = value(0);
  return part == HIGH ? round_to_tf32(whole) : whole - round_to_tf32(whole);
}
#endif

struct alignas(16) Left { Word at[4]; };
struct Right { Word at[2]; };

__device__ inline void mma(float (&sum)[4], const Left& left, const Right& right) {
#if OPERAND_BYTES == 2
  mma_16x8x16(sum, left.at, right.at);
#else
  mma_16x8x8(sum, left.at, right.at);
#endif
}

// Calls `multiply(part of left, part of right)` for each product that the class needs. In tf32x3 that is
// (high + low) * (high + low) without low * low, which is at most 2^-22 of the whole.
template <class Multiply>
__device__ inline void for_each_product(Multiply multiply) {
  if constexpr (OPERAND_PARTS == 2) multiply(LOW, HIGH), multiply(HIGH, LOW);
  multiply(HIGH, HIGH);
}

}  // namespace kernellab
