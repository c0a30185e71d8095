// Allocating and freeing. The host cannot touch the addresses of device memory, and none is used twice.
namespace {

constexpr size_t MOST_MARKED_BYTES = 256 << 20;  // marking more as unset would take too much real memory

char* reserve(size_t bytes, int protection) {
  void* pages = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return pages == MAP_FAILED ? nullptr : (char*)pages;
}

void show_to_kernels(const Allocation& memory, EmuAccess access = EMU_WRITABLE) {
  emu_map(memory.name.c_str(), uint64_t(memory.address), memory.storage, memory.bytes, 0, access);
}

cudaError_t allocate(void** pointer, size_t bytes, Kind kind) {
  ENTER;
  if (!pointer) return fail(cudaErrorInvalidValue);
  *pointer = nullptr;
  if (!bytes) return cudaSuccess;
  char* address = bytes <= MEMORY_BYTES - used_bytes ? reserve(bytes + 2 * GAP_BYTES, PROT_NONE) : nullptr;
  if (!address) return fail(cudaErrorMemoryAllocation);
  char* storage = address += GAP_BYTES;
  if (kind == DEVICE) storage = reserve(bytes, PROT_READ | PROT_WRITE);
  if (!storage || mprotect(storage, bytes, PROT_READ | PROT_WRITE)) return fail(cudaErrorMemoryAllocation);
  if (!is_sampled()) std::fill_n((uint32_t*)storage, std::min(bytes, MOST_MARKED_BYTES) / 4, EMU_UNSET);
  used_bytes += bytes;
  trace("allocation", "allocation", bytes);
  show_to_kernels(allocations[address] = {kind, address, storage, bytes, text("<<name ", call_stack(), ">>")});
  *pointer = address;
  return cudaSuccess;
}

// Without a stream, it waits for the whole device first.
cudaError_t release(void* pointer, const string& call, CUstream_st* stream = nullptr) {
  ENTER;
  if (!pointer) return cudaSuccess;
  Allocation* memory = allocation_at(pointer);
  if (!memory) {
    // Working programs free pointers that they never set.
    report("note", text(here(), ": ", call, " gets a pointer that CUDA did not allocate, and fails."));
    return last_error = cudaErrorInvalidValue;
  }
  const string gets = text(here(), ": ", call, " gets ");
  if (!memory->freed_at.empty()) stop(text(gets, memory->name, ", which was freed at ", memory->freed_at, "."));
  if (call != RELEASED_BY[memory->kind]) stop(text(gets, memory->name, ". Use ", RELEASED_BY[memory->kind], "."));
  if (pointer != memory->address) stop(text(gets, "a pointer into ", memory->name, ", and not its start."));
  memory->freed_at = here();
  trace("allocation", "free", memory->bytes);
  if (stream) touch(enqueue(*stream, "cudaFreeAsync", memory->freed_at), EMU_WRITES, memory->name, memory->storage, memory->bytes);
  for (auto& [group, spans] : pending) erase(spans, memory->storage, memory->storage + memory->bytes);
  wait_for(stream ? host_clock : all_streams);
  used_bytes -= memory->bytes;
  if (memory->kind == DEVICE) munmap(memory->storage, memory->bytes);
  else mmap(pointer, memory->bytes, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  show_to_kernels(*memory, EMU_FREED);
  return cudaSuccess;
}

// The linker sends the program's malloc and new here, so that the host's side of a copy has bounds too.
void* track(void* pointer, size_t bytes) {
  std::lock_guard entered(runtime_lock);
  char* start = (char*)pointer;
  if (!start) return nullptr;
  allocations.erase(allocations.lower_bound(start), allocations.lower_bound(start + bytes));  // freed by a library
  allocations[start] = {HEAP, start, start, bytes, "the host array"};
  return pointer;
}

void* untrack(void* pointer) {
  std::lock_guard entered(runtime_lock);
  const Allocation* memory = allocation_at(pointer);
  if (memory && memory->kind < REGISTERED)
    stop(text(here(), ": free or delete gets ", memory->name, ". Use ", RELEASED_BY[memory->kind], "."));
  if (memory && memory->kind == REGISTERED) wait_for(all_streams), emu_unmap(uint64_t(memory->address));
  allocations.erase((char*)pointer);
  return pointer;
}

}  // namespace

extern "C" {
void* __wrap_malloc(size_t bytes) { return track(malloc(bytes), bytes); }
void* __wrap_calloc(size_t count, size_t bytes) { return track(calloc(count, bytes), count * bytes); }
void* __wrap_realloc(void* pointer, size_t bytes) { return track(realloc(untrack(pointer), bytes), bytes); }
void __wrap_free(void* pointer) { free(untrack(pointer)); }
void* __wrap__Znwm(size_t bytes) { return track(operator new(bytes), bytes); }
void* __wrap__Znam(size_t bytes) { return track(operator new[](bytes), bytes); }
void __wrap__ZdlPv(void* pointer) { operator delete(untrack(pointer)); }
void __wrap__ZdlPvm(void* pointer) { operator delete(untrack(pointer)); }
void __wrap__ZdaPv(void* pointer) { operator delete[](untrack(pointer)); }
void __wrap__ZdaPvm(void* pointer) { operator delete[](untrack(pointer)); }
}

API cudaMalloc(void** pointer, size_t bytes) { return allocate(pointer, bytes, DEVICE); }
API cudaMallocManaged(void** pointer, size_t bytes, unsigned) { return allocate(pointer, bytes, MANAGED); }
API cudaMallocHost(void** pointer, size_t bytes) { return allocate(pointer, bytes, PINNED); }
API cudaHostAlloc(void** pointer, size_t bytes, unsigned) { return allocate(pointer, bytes, PINNED); }
API cudaFree(void* pointer) { return release(pointer, "cudaFree"); }
API cudaFreeHost(void* pointer) { return release(pointer, "cudaFreeHost"); }

// The memory exists only from this point of the stream on.
API cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t stream) {
  if (const cudaError_t error = allocate(pointer, bytes, DEVICE); error || !bytes) return error;
  ENTER;
  const Allocation& memory = *allocation_at(*pointer);
  touch(enqueue(stream_of(stream), __func__, here()), EMU_WRITES, memory.name, memory.storage, bytes);
  return cudaSuccess;
}

API cudaFreeAsync(void* pointer, cudaStream_t stream) {
  ENTER;
  return release(pointer, "cudaFree", &stream_of(stream));
}

API cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  *pitch = (width + PITCH_BYTES - 1) / PITCH_BYTES * PITCH_BYTES;
  return allocate(pointer, *pitch * height, DEVICE);
}

API cudaMalloc3D(cudaPitchedPtr* volume, cudaExtent extent) {
  *volume = {nullptr, 0, extent.width, extent.height};
  return cudaMallocPitch(&volume->ptr, &volume->pitch, extent.width, extent.height * extent.depth);
}

API cudaHostRegister(void* pointer, size_t bytes, unsigned) {
  ENTER;
  const Allocation* known = allocation_at(pointer);
  if (known && known->kind != HEAP) return fail(cudaErrorHostMemoryAlreadyRegistered);
  char* start = (char*)pointer;
  show_to_kernels(allocations[start] = {REGISTERED, start, start, bytes, text("<<name ", call_stack(), ">>")});
  return cudaSuccess;
}

API cudaHostUnregister(void* pointer) {
  ENTER;
  const Allocation* memory = allocation_at(pointer);
  if (!memory || memory->kind != REGISTERED) return fail(cudaErrorHostMemoryNotRegistered);
  untrack(pointer);
  return cudaSuccess;
}

API cudaHostGetDevicePointer(void** device, void* host, unsigned) {
  ENTER;
  const Allocation* memory = allocation_at(host);
  if (!memory || !memory->is_shared_with_device()) return fail(cudaErrorInvalidValue);
  *device = host;
  return cudaSuccess;
}

API cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  ENTER;
  const Allocation* memory = allocation_at(pointer);
  const Kind kind = memory ? memory->kind : emu_storage(uint64_t(pointer), 1) ? DEVICE : HEAP;
  constexpr cudaMemoryType TYPES[] = {cudaMemoryTypeDevice, cudaMemoryTypeManaged, cudaMemoryTypeHost,
                                      cudaMemoryTypeHost, cudaMemoryTypeUnregistered};
  *attributes = {TYPES[kind], 0, kind == HEAP ? nullptr : (void*)pointer, kind == DEVICE ? nullptr : (void*)pointer};
  return cudaSuccess;
}

API cudaMemGetInfo(size_t* free, size_t* total) {
  ENTER;
  *free = MEMORY_BYTES - used_bytes;
  *total = MEMORY_BYTES;
  return cudaSuccess;
}
