// ldmatrix, which loads the fragments of mma.cuh for every operand type.
#pragma once
#include "operand_types.cuh"
#include "shared_address.cuh"

inline namespace kernellab {

// Loads four matrices of 8 rows of 16 bytes. Lanes 8i to 8i + 7 name the rows of matrix i, and in `words[i]` lane
// 4g + m receives word m of its row g.
__device__ inline void load_matrices(unsigned* words, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(shared_address(row)) : "memory");
}

// The same, with each matrix of 16-bit values transposed: lane 4g + m receives column g of its rows 2m and 2m + 1.
__device__ inline void load_transposed_matrices(unsigned* words, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(shared_address(row)) : "memory");
}

}  // namespace kernellab
