// Goes above each .cu file of a program, to keep two facts that compiling would lose.
#ifdef __CUDACC__
#include <cuda_runtime.h>
#line 5 "prelude"  // messages skip a name with no suffix, and show the caller's line

// The compiler would merge the barriers of two branches, and hide that they diverge.
template <int LINE> __device__ __forceinline__ void kernellab_barrier() {
  asm volatile("bar.sync 0;  // %0" ::"n"(LINE) : "memory");
}
#define __syncthreads() kernellab_barrier<__LINE__>()

// Only the compiler knows the size of a local or global array. A call whose template arguments have commas
// seems to have more than four arguments, and is left alone.
extern "C" cudaError_t kernellab_copy(void*, size_t, const void*, size_t, size_t, cudaMemcpyKind);
#define KERNELLAB_COPY(to, from, bytes, kind) \
  kernellab_copy(to, __builtin_object_size(to, 0), from, __builtin_object_size(from, 0), bytes, kind)
#define KERNELLAB_NINTH(a, b, c, d, e, f, g, h, ninth, ...) ninth
#define cudaMemcpy(...) \
  KERNELLAB_NINTH(__VA_ARGS__, cudaMemcpy, cudaMemcpy, cudaMemcpy, cudaMemcpy, KERNELLAB_COPY, cudaMemcpy, cudaMemcpy)(__VA_ARGS__)
#endif
