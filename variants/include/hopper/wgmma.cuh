// wgmma: a warpgroup, which is four warps, starts sums[64][Width] += left[64][k] * right[Width][k] and goes on. The
// tensor cores read both operands from shared memory by themselves. One instruction takes a slice: 32 bytes along k.
// Each warp holds 16 rows of the sums, as Width / 8 of the fragments that mma.cuh shows.
#pragma once
#include "barrier.cuh"
#include "wgmma_widths.cuh"

inline namespace kernellab {

// A descriptor says where an operand lies. Its unit is a core matrix: 8 rows of 16 bytes.
__device__ inline unsigned long long descriptor(const void* start, unsigned long long bytes_along_k,
                                                unsigned long long bytes_to_next_8_rows, unsigned long long swizzle) {
  return shared_address(start) % (1 << 18) / 16 | bytes_along_k / 16 << 16 | bytes_to_next_8_rows / 16 << 32 | swizzle << 62;
}

// For an operand stored as [k / 16 bytes][Rows][16 bytes].
template <int Rows>
__device__ inline unsigned long long plain_descriptor(const void* start) {
  return descriptor(start, Rows * 16, 8 * 16, 0);
}

// For rows of 32, 64 or 128 bytes, which TMA has swizzled so that 8 rows share no bank.
template <int RowBytes>
__device__ inline unsigned long long swizzled_descriptor(const void* start) {
  return descriptor(start, 16, 8 * RowBytes, RowBytes == 128 ? 1 : RowBytes == 64 ? 2 : 3);
}

// A group of products stands between these two calls.
__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits for all but the `Pending` newest groups. Only then may their operands be overwritten, or their sums read.
template <int Pending>
__device__ inline void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Keeps the compiler from moving a use of the sums across this point: it does not know that wgmma is asynchronous.
template <int Rows, int Count>
__device__ inline void pin_registers(float (&sums)[Rows][Count]) {
#pragma unroll
  for (int i = 0; i < Rows * Count; ++i) asm volatile("" : "+f"(sums[i / Count][i % Count])::"memory");
}

// A warpgroup gives up registers, or takes those that another gave up, until each thread has `Count`.
template <int Count>
__device__ inline void shrink_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count)); }
template <int Count>
__device__ inline void grow_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count)); }

// The shuffle tells the compiler that all lanes agree, so descriptors stay in the warp's uniform registers.
__device__ inline int warpgroup() { return __shfl_sync(~0u, threadIdx.x / 128, 0); }

// __syncthreads() for one warpgroup.
__device__ inline void sync_warpgroup(int group) { asm volatile("bar.sync %0, 128;" ::"r"(group + 1) : "memory"); }

}  // namespace kernellab
