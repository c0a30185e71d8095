// The tensor cores' product of tf32 or fp16 numbers. Both have 10 of float's 23 fraction bits; tf32 has its
// range too, while fp16 ends at 65,504.
//
// A whole warp works out sum[16][8] += left[16][8] * right[8][8], and each lane holds a fragment of each
// matrix. The lanes are 8 groups of 4 members, and lane 4 * g + m holds, in this order:
//
//   left[row][k]       [g][m]    [g + 8][m]     [g][m + 4]    [g + 8][m + 4]
//   right[k][column]   [m][g]    [m + 4][g]
//   sum[row][column]   [g][2m]   [g][2m + 1]    [g + 8][2m]   [g + 8][2m + 1]
//
// With fp16, each place along k holds a pair of numbers, so there are 16 terms in all.
#pragma once

inline namespace kernellab {

__device__ inline int lane_group() { return threadIdx.x % 32 / 4; }
__device__ inline int lane_member() { return threadIdx.x % 4; }

// The nearest tf32 number. Ties go away from zero.
__device__ inline float round_to_tf32(float value) {
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return __uint_as_float(bits);
}

// The nearest two fp16 numbers, in one word.
__device__ inline unsigned round_to_fp16_pair(float first, float second) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

enum class Operand { fp16, bf16, tf32 };

#define MMA(shape_and_types)                                                                                       \
  asm volatile("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                        \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]))

// sums[16][8] += left[16][k] * right[8][k]. All 32 lanes call it together. The sums are rounded towards zero.
// A register holds 4 bytes along k, so every type has the layout above.
template <Operand Type>
__device__ inline void multiply_fragments(float* sums, const unsigned* left, const unsigned* right) {
#if __CUDA_ARCH__ >= 800
  if constexpr (Type == Operand::fp16) MMA("m16n8k16.row.col.f32.f16.f16.f32");
  else if constexpr (Type == Operand::bf16) MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  else MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
#else
  // Turing multiplies fp16 only, and half as many terms at a time. The assembler refuses the others.
  if constexpr (Type != Operand::fp16) MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
#pragma unroll
  for (int i = 0; i < 2; ++i)
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(left[2 * i]), "r"(left[2 * i + 1]), "r"(right[i]));
#endif
}
#undef MMA

// For floats, whose last 13 bits are ignored.
__device__ inline void mma_16x8x8(float (&sum)[4], const float (&left)[4], const float (&right)[2]) {
  const unsigned left_bits[] = {__float_as_uint(left[0]), __float_as_uint(left[1]), __float_as_uint(left[2]), __float_as_uint(left[3])};
  const unsigned right_bits[] = {__float_as_uint(right[0]), __float_as_uint(right[1])};
  multiply_fragments<Operand::tf32>(sum, left_bits, right_bits);
}

// For pairs of fp16 numbers.
__device__ inline void mma_16x8x16(float (&sum)[4], const unsigned (&left)[4], const unsigned (&right)[2]) {
  multiply_fragments<Operand::fp16>(sum, left, right);
}

}  // namespace kernellab
