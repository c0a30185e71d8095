// Goes above each .cu file of a program, to keep a fact that compiling would lose.
#ifdef __CUDACC__
#include <cuda_runtime.h>
#line 5 "prelude"  // messages skip a name with no suffix, and show the caller's line

// The compiler would merge the barriers of two branches, and hide that they diverge.
template <int LINE> __device__ __forceinline__ void kernellab_barrier() {
  asm volatile("bar.sync 0;  // %0" ::"n"(LINE) : "memory");
}
#define __syncthreads() kernellab_barrier<__LINE__>()
#endif
