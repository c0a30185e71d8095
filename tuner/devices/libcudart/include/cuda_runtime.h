// Stands before CUDA's own header. Only the compiler knows the size of a local or global array, so each
// copy first tells the runtime those of its two sides.
#ifndef KERNELLAB_CUDA_RUNTIME
#define KERNELLAB_CUDA_RUNTIME
#include_next <cuda_runtime.h>

#if defined(__cplusplus) && !defined(__CUDA_ARCH__)
#line 9 "prelude"  // messages skip a name with no suffix, and show the caller's line
extern "C" void kernellab_array(const void* start, size_t bytes);

#define KERNELLAB_COPY static inline __attribute__((always_inline)) cudaError_t
#define KERNELLAB_SIZE(pointer) kernellab_array(pointer, __builtin_object_size(pointer, 0))

KERNELLAB_COPY kernellab_Memcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return KERNELLAB_SIZE(to), KERNELLAB_SIZE(from), cudaMemcpy(to, from, bytes, kind);
}
KERNELLAB_COPY kernellab_MemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream = 0) {
  return KERNELLAB_SIZE(to), KERNELLAB_SIZE(from), cudaMemcpyAsync(to, from, bytes, kind, stream);
}
KERNELLAB_COPY kernellab_Memcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t rows,
                                  cudaMemcpyKind kind) {
  return KERNELLAB_SIZE(to), KERNELLAB_SIZE(from), cudaMemcpy2D(to, to_pitch, from, from_pitch, width, rows, kind);
}
KERNELLAB_COPY kernellab_Memcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                                       size_t rows, cudaMemcpyKind kind, cudaStream_t stream = 0) {
  return KERNELLAB_SIZE(to), KERNELLAB_SIZE(from), cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, rows, kind, stream);
}
template <class T>
KERNELLAB_COPY kernellab_MemcpyToSymbol(const T& symbol, const void* from, size_t bytes, size_t offset = 0,
                                        cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
  return KERNELLAB_SIZE(from), cudaMemcpyToSymbol(symbol, from, bytes, offset, kind);
}
template <class T>
KERNELLAB_COPY kernellab_MemcpyToSymbolAsync(const T& symbol, const void* from, size_t bytes, size_t offset = 0,
                                             cudaMemcpyKind kind = cudaMemcpyHostToDevice, cudaStream_t stream = 0) {
  return KERNELLAB_SIZE(from), cudaMemcpyToSymbolAsync(symbol, from, bytes, offset, kind, stream);
}
template <class T>
KERNELLAB_COPY kernellab_MemcpyFromSymbol(void* to, const T& symbol, size_t bytes, size_t offset = 0,
                                          cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
  return KERNELLAB_SIZE(to), cudaMemcpyFromSymbol(to, symbol, bytes, offset, kind);
}
template <class T>
KERNELLAB_COPY kernellab_MemcpyFromSymbolAsync(void* to, const T& symbol, size_t bytes, size_t offset = 0,
                                               cudaMemcpyKind kind = cudaMemcpyDeviceToHost, cudaStream_t stream = 0) {
  return KERNELLAB_SIZE(to), cudaMemcpyFromSymbolAsync(to, symbol, bytes, offset, kind, stream);
}

#define cudaMemcpy(...) kernellab_Memcpy(__VA_ARGS__)
#define cudaMemcpyAsync(...) kernellab_MemcpyAsync(__VA_ARGS__)
#define cudaMemcpy2D(...) kernellab_Memcpy2D(__VA_ARGS__)
#define cudaMemcpy2DAsync(...) kernellab_Memcpy2DAsync(__VA_ARGS__)
#define cudaMemcpyToSymbol(...) kernellab_MemcpyToSymbol(__VA_ARGS__)
#define cudaMemcpyToSymbolAsync(...) kernellab_MemcpyToSymbolAsync(__VA_ARGS__)
#define cudaMemcpyFromSymbol(...) kernellab_MemcpyFromSymbol(__VA_ARGS__)
#define cudaMemcpyFromSymbolAsync(...) kernellab_MemcpyFromSymbolAsync(__VA_ARGS__)
#endif
#endif
