// What CUDA 13 removed and older programs use, in terms of what replaced it. tuner/programs/building.py notes each use.
#if defined(__cplusplus) && !defined(KERNELLAB_REMOVED_CALLS)
#define KERNELLAB_REMOVED_CALLS
#include <cuda_runtime.h>
#line 6 "prelude"  // messages skip a name with no suffix, and show the caller's line

#if CUDART_VERSION >= 13000
#define cudaThreadSynchronize cudaDeviceSynchronize
#define cudaThreadExit cudaDeviceReset
#define cudaThreadSetLimit cudaDeviceSetLimit
#define cudaThreadGetLimit cudaDeviceGetLimit
#define cudaThreadSetCacheConfig cudaDeviceSetCacheConfig

struct kernellab_DeviceProp : cudaDeviceProp {
  int clockRate, memoryClockRate, deviceOverlap, kernelExecTimeoutEnabled, computeMode, singleToDoublePrecisionPerfRatio;
  int cooperativeMultiDeviceLaunch, maxTexture1DLinear;
};

static inline cudaError_t kernellab_GetDeviceProperties(kernellab_DeviceProp* properties, int device) {
  *properties = kernellab_DeviceProp();
  cudaDeviceGetAttribute(&properties->clockRate, cudaDevAttrClockRate, device);
  cudaDeviceGetAttribute(&properties->memoryClockRate, cudaDevAttrMemoryClockRate, device);
  cudaDeviceGetAttribute(&properties->deviceOverlap, cudaDevAttrGpuOverlap, device);
  cudaDeviceGetAttribute(&properties->kernelExecTimeoutEnabled, cudaDevAttrKernelExecTimeout, device);
  cudaDeviceGetAttribute(&properties->computeMode, cudaDevAttrComputeMode, device);
  cudaDeviceGetAttribute(&properties->singleToDoublePrecisionPerfRatio, cudaDevAttrSingleToDoublePrecisionPerfRatio, device);
  cudaDeviceGetAttribute(&properties->maxTexture1DLinear, cudaDevAttrMaxTexture1DLinearWidth, device);
  return cudaGetDeviceProperties(properties, device);
}
#define cudaDeviceProp kernellab_DeviceProp
#define cudaGetDeviceProperties kernellab_GetDeviceProperties

static inline cudaMemLocation kernellab_location(int device) {
  cudaMemLocation location = {device == cudaCpuDeviceId ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice, device < 0 ? 0 : device};
  return location;
}
static inline cudaError_t cudaMemPrefetchAsync(const void* memory, size_t bytes, int device, cudaStream_t stream = 0) {
  return cudaMemPrefetchAsync(memory, bytes, kernellab_location(device), 0, stream);
}
static inline cudaError_t cudaMemAdvise(const void* memory, size_t bytes, cudaMemoryAdvise advice, int device) {
  return cudaMemAdvise(memory, bytes, advice, kernellab_location(device));
}
#endif

// From Volta on, a shuffle or a vote must name its lanes. The old ones took those that were active.
// As templates they give way to whatever CUDA's headers still declare.
#ifdef __CUDACC__
#define KERNELLAB_OLD_SHUFFLE(name) \
  template <class T> __device__ __forceinline__ T name(T value, int lane, int width = 32) { return name##_sync(__activemask(), value, lane, width); }
KERNELLAB_OLD_SHUFFLE(__shfl)
KERNELLAB_OLD_SHUFFLE(__shfl_up)
KERNELLAB_OLD_SHUFFLE(__shfl_down)
KERNELLAB_OLD_SHUFFLE(__shfl_xor)
template <class T> __device__ __forceinline__ unsigned __ballot(T is_set) { return __ballot_sync(__activemask(), is_set); }
#endif
#endif
