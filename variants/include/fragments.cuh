// mma.sync and ldmatrix for every operand type. A register of a fragment holds 4 bytes along k, and a product takes a
// slice of 32 bytes, so fp16, bf16 and tf32 share one layout: the one that mma.cuh shows.
#pragma once
#include "operand_types.cuh"
#include "shared_address.cuh"

// Loads four matrices of 8 rows of 16 bytes. Lanes 8i to 8i + 7 name the rows of matrix i, and in `words[i]` lane
// 4g + m receives word m of its row g.
__device__ inline void load_matrices(unsigned* words, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(shared_address(row)) : "memory");
}

#define MMA(shape_and_types)                                                                                       \
  asm volatile("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                        \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]))

// sums[16][8] += left[16][k] * right[8][k]. All 32 lanes call it together.
template <Operand Type>
__device__ inline void multiply_fragments(float* sums, const unsigned* left, const unsigned* right) {
#if __CUDA_ARCH__ >= 800
  if constexpr (Type == Operand::fp16) MMA("m16n8k16.row.col.f32.f16.f16.f32");
  else if constexpr (Type == Operand::bf16) MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  else MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
#else
  static_assert(Type == Operand::fp16, "Turing multiplies fp16 only, and half a slice at a time");
#pragma unroll
  for (int i = 0; i < 2; ++i)
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(left[2 * i]), "r"(left[2 * i + 1]), "r"(right[i]));
#endif
}
