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

__device__ inline int lane_group() { return threadIdx.x % 32 / 4; }
__device__ inline int lane_member() { return threadIdx.x % 4; }

// The nearest tf32 number. Ties go away from zero.
__device__ inline float round_to_tf32(float value) {
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return __uint_as_float(bits);
}

// All 32 lanes must call this together. It ignores the last 13 bits of each operand, and it rounds the
// sum towards zero.
__device__ inline void mma_16x8x8(float (&sum)[4], const float (&left)[4], const float (&right)[2]) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(__float_as_uint(left[0])), "r"(__float_as_uint(left[1])), "r"(__float_as_uint(left[2])),
        "r"(__float_as_uint(left[3])), "r"(__float_as_uint(right[0])), "r"(__float_as_uint(right[1])));
}

// The nearest two fp16 numbers, in one word.
__device__ inline unsigned round_to_fp16_pair(float first, float second) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

// Likewise for pairs of fp16 numbers. The sums are floats.
__device__ inline void mma_16x8x16(float (&sum)[4], const unsigned (&left)[4], const unsigned (&right)[2]) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
}
