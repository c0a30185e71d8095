// Loaded into an unchanged program through CUDA_INJECTION64_PATH. It writes CUPTI's records as events.py reads them.
#include <cupti.h>
#include <cxxabi.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <unordered_map>

namespace {

constexpr size_t BUFFER_BYTES = 8 << 20;
constexpr uint64_t START_UP_NS = 20'000'000;  // the first call that takes longer has made the context
constexpr CUpti_CallbackId ALLOCATING[] = {
    CUPTI_RUNTIME_TRACE_CBID_cudaMalloc_v3020,     CUPTI_RUNTIME_TRACE_CBID_cudaMallocPitch_v3020,
    CUPTI_RUNTIME_TRACE_CBID_cudaMalloc3D_v3020,   CUPTI_RUNTIME_TRACE_CBID_cudaMallocManaged_v6000,
    CUPTI_RUNTIME_TRACE_CBID_cudaMallocHost_v3020, CUPTI_RUNTIME_TRACE_CBID_cudaHostAlloc_v3020,
    CUPTI_RUNTIME_TRACE_CBID_cudaFree_v3020,       CUPTI_RUNTIME_TRACE_CBID_cudaFreeHost_v3020};

FILE* file;

const char* demangled(const char* symbol) {
  static auto& names = *new std::unordered_map<const char*, std::string>;  // CUPTI shares one string for each kernel
  auto [entry, is_new] = names.try_emplace(symbol, symbol);
  if (char* full = is_new ? abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr) : nullptr) entry->second = full, free(full);
  return entry->second.c_str();
}

void write(const CUpti_ActivityKernel9& kernel) {
  fprintf(file, "kernel\t%s\t%lu\t%lu\t%lu\t%d %d %d\n", demangled(kernel.name), kernel.start, kernel.end - kernel.start,
          uint64_t(kernel.gridX) * kernel.gridY * kernel.gridZ, kernel.blockX * kernel.blockY * kernel.blockZ,
          kernel.registersPerThread, kernel.staticSharedMemory + kernel.dynamicSharedMemory);
}

void write(const CUpti_ActivityMemcpy5& copy) {
  const char* name = copy.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD ? "upload"
                     : copy.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH ? "download" : "copy on the card";
  const bool is_pageable = copy.srcKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE || copy.dstKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
  fprintf(file, "copy\t%s\t%lu\t%lu\t%lu\t%s\n", name, copy.start, copy.end - copy.start, copy.bytes, is_pageable ? "pageable" : "pinned");
}

void write(const CUpti_ActivityMemset4& fill) {
  fprintf(file, "copy\tmemset\t%lu\t%lu\t%lu\tpinned\n", fill.start, fill.end - fill.start, fill.bytes);
}

void write(const CUpti_ActivityAPI& call) {
  static bool is_first = true;
  const bool starts_up = is_first && call.end - call.start > START_UP_NS;
  const bool frees = call.cbid == CUPTI_RUNTIME_TRACE_CBID_cudaFree_v3020 || call.cbid == CUPTI_RUNTIME_TRACE_CBID_cudaFreeHost_v3020;
  is_first = false;
  fprintf(file, "%s\t%s\t%lu\t%lu\t0\t\n", starts_up ? "start-up" : "allocation", frees ? "free" : "allocation", call.start, call.end - call.start);
}

void give_buffer(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  *buffer = static_cast<uint8_t*>(aligned_alloc(8, BUFFER_BYTES)), *bytes = BUFFER_BYTES, *most_records = 0;
}

void take_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used) {
  for (CUpti_Activity* record = nullptr; cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) {
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) write(*reinterpret_cast<CUpti_ActivityKernel9*>(record));
    if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) write(*reinterpret_cast<CUpti_ActivityMemcpy5*>(record));
    if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET) write(*reinterpret_cast<CUpti_ActivityMemset4*>(record));
    if (record->kind == CUPTI_ACTIVITY_KIND_RUNTIME) write(*reinterpret_cast<CUpti_ActivityAPI*>(record));
  }
  free(buffer), fflush(file);
}

}  // namespace

extern "C" int InitializeInjection() {
  file = fopen((getenv("KERNELLAB_TRACE") + ("/" + std::to_string(getpid()))).c_str(), "a");
  if (!file) return 0;
  cuptiActivityRegisterCallbacks(give_buffer, take_buffer);
  for (auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET}) cuptiActivityEnable(kind);
  for (const CUpti_CallbackId call : ALLOCATING) cuptiActivityEnableRuntimeApi(call, true);
  atexit([] { cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED); });
  return 1;
}
