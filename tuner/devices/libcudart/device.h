// The one emulated device. ARCH and the limits named SM_... are set when this is compiled.
namespace {

// Few, because programs size their grids by it; but the card's own where they are counted.
uint32_t multiprocessors() { return getenv("KERNELLAB_COUNTS") ? atoi(getenv("KERNELLAB_MULTIPROCESSORS")) : 4; }
constexpr int MAX_THREADS = 1024, REGISTERS = 65536, DEFAULT_SHARED = 48 << 10;
constexpr size_t MAX_CLUSTER = 8, MAX_LARGE_CLUSTER = 16;
constexpr int MAX_BLOCK[] = {1024, 1024, 64}, MAX_GRID[] = {INT32_MAX, 65535, 65535};

// A field of cudaDeviceProp, its attribute, and its value. All else is 0.
#define PROPERTIES(X)                                                          \
  X(major, ComputeCapabilityMajor, ARCH / 10)                                  \
  X(minor, ComputeCapabilityMinor, ARCH % 10)                                  \
  X(multiProcessorCount, MultiProcessorCount, multiprocessors())               \
  X(warpSize, WarpSize, 32)                                                    \
  X(maxThreadsPerBlock, MaxThreadsPerBlock, MAX_THREADS)                       \
  X(maxThreadsDim[0], MaxBlockDimX, MAX_BLOCK[0])                              \
  X(maxThreadsDim[1], MaxBlockDimY, MAX_BLOCK[1])                              \
  X(maxThreadsDim[2], MaxBlockDimZ, MAX_BLOCK[2])                              \
  X(maxGridSize[0], MaxGridDimX, MAX_GRID[0])                                  \
  X(maxGridSize[1], MaxGridDimY, MAX_GRID[1])                                  \
  X(maxGridSize[2], MaxGridDimZ, MAX_GRID[2])                                  \
  X(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor, SM_THREADS)      \
  X(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor, SM_BLOCKS)         \
  X(regsPerBlock, MaxRegistersPerBlock, REGISTERS)                             \
  X(regsPerMultiprocessor, MaxRegistersPerMultiprocessor, REGISTERS)           \
  X(sharedMemPerBlock, MaxSharedMemoryPerBlock, DEFAULT_SHARED)                \
  X(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin, SM_SHARED - SM_RESERVED) \
  X(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor, SM_SHARED)   \
  X(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock, SM_RESERVED)      \
  X(totalConstMem, TotalConstantMemory, 64 << 10)                              \
  X(memPitch, MaxPitch, INT32_MAX)                                             \
  X(textureAlignment, TextureAlignment, PITCH_BYTES)                           \
  X(l2CacheSize, L2CacheSize, 1 << 20)                                         \
  X(persistingL2CacheMaxSize, MaxPersistingL2CacheSize, ARCH >= 80 ? 1 << 19 : 0) \
  X(accessPolicyMaxWindowSize, MaxAccessPolicyWindowSize, ARCH >= 80 ? 1 << 27 : 0) \
  X(memoryBusWidth, GlobalMemoryBusWidth, 64)                                  \
  X(asyncEngineCount, AsyncEngineCount, 2)                                     \
  X(concurrentKernels, ConcurrentKernels, 1)                                   \
  X(streamPrioritiesSupported, StreamPrioritiesSupported, 1)                   \
  X(unifiedAddressing, UnifiedAddressing, 1)                                   \
  X(canMapHostMemory, CanMapHostMemory, 1)                                     \
  X(hostRegisterSupported, HostRegisterSupported, 1)                           \
  X(managedMemory, ManagedMemory, 1)                                           \
  X(concurrentManagedAccess, ConcurrentManagedAccess, 1)                       \
  X(memoryPoolsSupported, MemoryPoolsSupported, 1)                             \
  X(cooperativeLaunch, CooperativeLaunch, 1)                                   \
  X(clusterLaunch, ClusterLaunch, ARCH >= 90)

cudaError_t use_device(int device) {
  ENTER;
  return device ? fail(cudaErrorInvalidDevice) : cudaSuccess;
}

template <class T>
cudaError_t answer(T* place, T value) {
  ENTER;
  if (place) *place = value;
  return cudaSuccess;
}

}  // namespace

API cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {"kernellab emulator"};
  properties->totalGlobalMem = MEMORY_BYTES;
#define SET(field, attribute, number) properties->field = number;
  PROPERTIES(SET)
  return use_device(device);
}

API cudaDeviceGetAttribute(int* value, cudaDeviceAttr asked, int device) {
  const bool is_clock = asked == cudaDevAttrClockRate || asked == cudaDevAttrMemoryClockRate;
  *value = is_clock ? 1000 : asked == cudaDevAttrGpuOverlap;  // kHz
#define GET(field, attribute, number) if (asked == cudaDevAttr##attribute) *value = number;
  PROPERTIES(GET)
  return use_device(device);
}

API cudaSetDevice(int device) { return use_device(device); }
API cudaGetDevice(int* device) { return answer(device, 0); }
API cudaGetDeviceCount(int* count) { return answer(count, 1); }
API cudaDriverGetVersion(int* version) { return answer(version, CUDART_VERSION); }
API cudaRuntimeGetVersion(int* version) { return answer(version, CUDART_VERSION); }
API cudaDeviceCanAccessPeer(int* can, int, int) { return answer(can, 0); }
API cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int) { return answer(pool, cudaMemPool_t(&used_bytes)); }

API cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  answer(least, 0);
  return answer(greatest, -1);
}

API cudaDeviceReset() {
  std::lock_guard entered(runtime_lock);
  sticky_error = cudaSuccess;
  wait_for(all_streams);
  for (auto& [address, memory] : allocations)
    if (memory.kind < REGISTERED && memory.freed_at.empty()) release(memory.address, RELEASED_BY[memory.kind]);
  return cudaSuccess;
}

API cudaDeviceGetLimit(size_t* value, cudaLimit limit) { return answer(value, size_t(limit == cudaLimitStackSize ? 1024 : 8 << 20)); }
API cudaDeviceGetCacheConfig(cudaFuncCache* preference) { return answer(preference, cudaFuncCachePreferNone); }
API cudaGetDeviceFlags(unsigned* flags) { return answer(flags, 0u); }
API cudaChooseDevice(int* device, const cudaDeviceProp*) { return answer(device, 0); }

// These tune a card, and change no result.
API cudaDeviceSetSharedMemConfig(cudaSharedMemConfig) { return use_device(0); }
API cudaFuncSetSharedMemConfig(const void*, cudaSharedMemConfig) { return use_device(0); }
API cudaSetDeviceFlags(unsigned) { return use_device(0); }
API cudaDeviceSetLimit(cudaLimit, size_t) { return use_device(0); }
API cudaDeviceSetCacheConfig(cudaFuncCache) { return use_device(0); }
API cudaFuncSetCacheConfig(const void*, cudaFuncCache) { return use_device(0); }
API cudaCtxResetPersistingL2Cache() { return use_device(0); }
API cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return use_device(0); }
API cudaMemAdvise(const void*, size_t, cudaMemoryAdvise, cudaMemLocation) { return use_device(0); }
API cudaMemPrefetchAsync(const void*, size_t, cudaMemLocation, unsigned, cudaStream_t stream) { return use(stream); }
API cudaProfilerStart() { return use_device(0); }
API cudaProfilerStop() { return use_device(0); }
