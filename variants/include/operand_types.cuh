// The number formats that tensor cores multiply. Their sums are always float32.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include "aligned.cuh"
#include "mma.cuh"

inline namespace kernellab {

template <int Bytes, bool IsBfloat>
constexpr Operand operand_of = Bytes == 4 ? Operand::tf32 : IsBfloat ? Operand::bf16 : Operand::fp16;

template <Operand> struct Storage { using type = float; };
template <> struct Storage<Operand::fp16> { using type = __half; };
template <> struct Storage<Operand::bf16> { using type = __nv_bfloat16; };
template <Operand Type>
using Stored = typename Storage<Type>::type;

// The nearest operand, as it is stored. A tf32 number is a float whose last 13 bits the tensor cores ignore.
template <Operand Type>
__device__ inline Stored<Type> round_to(float value) {
  if constexpr (Type == Operand::fp16) return __float2half_rn(value);
  else if constexpr (Type == Operand::bf16) return __float2bfloat16_rn(value);
  else return round_to_tf32(value);
}

// A tensor's element as an operand. One of 16 bits is one already.
template <Operand Type, class Value>
__device__ inline Stored<Type> as_operand(Value value) {
  if constexpr (sizeof(Value) == 2) return value;
  else return round_to<Type>(value);
}

// 16 bytes of operands: what one copy moves, and one row of a core matrix.
template <Operand Type>
using Piece = Aligned<Stored<Type>, 16 / sizeof(Stored<Type>)>;

// Rounds `value(0)`, `value(1)`, ...
template <Operand Type, class Source>
__device__ inline Piece<Type> piece_of(Source value) {
  Piece<Type> piece;
#pragma unroll
  for (int i = 0; i < 16 / sizeof(Stored<Type>); ++i) piece.at[i] = round_to<Type>(value(i));
  return piece;
}

}  // namespace kernellab
