// Memory. The host cannot touch the addresses of device memory, and none is used twice.
namespace {

constexpr size_t MEMORY_BYTES = 8ull << 30, GAP_BYTES = 1 << 20, PITCH_BYTES = 512;
constexpr size_t MOST_MARKED_BYTES = 256 << 20;  // marking more as unset would take too much real memory

enum Kind { DEVICE, MANAGED, PINNED, REGISTERED, HEAP };
constexpr const char* RELEASED_BY[] = {"cudaFree", "cudaFree", "cudaFreeHost", "cudaHostUnregister",
                                       "free or delete"};

struct Allocation {
  Kind kind;
  char *address, *storage;
  size_t bytes;
  string name, freed_at;
};

// Never destroyed, because the program's own destructors may still free memory.
auto& allocations = *new std::map<const char*, Allocation>;
size_t used_bytes;

// The allocation that holds this address, or in whose trailing gap it lies.
Allocation* allocation_at(const void* address) {
  auto next = allocations.upper_bound((const char*)address);
  if (next == allocations.begin()) return nullptr;
  Allocation& found = std::prev(next)->second;
  const size_t gap = found.kind < REGISTERED ? GAP_BYTES : 0;
  return (const char*)address < found.address + found.bytes + gap ? &found : nullptr;
}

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
  if (kind == DEVICE && !getenv("KERNELLAB_COUNTS")) std::fill_n((uint32_t*)storage, std::min(bytes, MOST_MARKED_BYTES) / 4, EMU_UNSET);
  used_bytes += bytes;
  show_to_kernels(allocations[address] = {kind, address, storage, bytes, text("<<name ", call_stack(), ">>")});
  *pointer = address;
  return cudaSuccess;
}

cudaError_t release(void* pointer, const string& call) {
  ENTER;
  if (!pointer) return cudaSuccess;
  Allocation* memory = allocation_at(pointer);
  if (!memory) {
    // Working programs free pointers that they never set.
    report("note", text(here(), ": ", call, " gets a pointer that CUDA did not allocate, and fails."));
    return fail(cudaErrorInvalidValue);
  }
  const string gets = text(here(), ": ", call, " gets ");
  if (!memory->freed_at.empty()) stop(text(gets, memory->name, ", which was freed at ", memory->freed_at, "."));
  if (call != RELEASED_BY[memory->kind]) stop(text(gets, memory->name, ". Use ", RELEASED_BY[memory->kind], "."));
  if (pointer != memory->address) stop(text(gets, "a pointer into ", memory->name, ", and not its start."));
  memory->freed_at = here();
  used_bytes -= memory->bytes;
  if (memory->kind == DEVICE) munmap(memory->storage, memory->bytes);
  else mmap(pointer, memory->bytes, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  show_to_kernels(*memory, EMU_FREED);
  return cudaSuccess;
}

void on_bad_access(int, siginfo_t* signal, void*) {
  const string place = text("<<at ", call_stack(true), ">>: Host code ");
  const Allocation* memory = allocation_at(signal->si_addr);
  if (!memory && emu_storage(uint64_t(signal->si_addr), 1)) stop(place + "accesses device memory. Copy it with cudaMemcpy.");
  if (!memory) stop(text(place, "accesses the invalid address ", signal->si_addr, "."));
  const string accesses = text(place, "accesses ", memory->name);
  if (!memory->freed_at.empty()) stop(text(accesses, ", which was freed at ", memory->freed_at, "."));
  if (memory->kind == DEVICE) stop(accesses + ", which is device memory. Copy it with cudaMemcpy.");
  stop(text(accesses, " beyond its ", memory->bytes, " bytes."));
}

struct sigaction watch_host_accesses() {
  struct sigaction ours = {}, earlier;
  ours.sa_sigaction = on_bad_access;
  ours.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &ours, &earlier);
  return earlier;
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
  if (memory && memory->kind == REGISTERED) emu_unmap(uint64_t(memory->address));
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
API cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t) { return allocate(pointer, bytes, DEVICE); }
API cudaMallocManaged(void** pointer, size_t bytes, unsigned) { return allocate(pointer, bytes, MANAGED); }
API cudaMallocHost(void** pointer, size_t bytes) { return allocate(pointer, bytes, PINNED); }
API cudaHostAlloc(void** pointer, size_t bytes, unsigned) { return allocate(pointer, bytes, PINNED); }
API cudaFree(void* pointer) { return release(pointer, "cudaFree"); }
API cudaFreeAsync(void* pointer, cudaStream_t) { return release(pointer, "cudaFree"); }
API cudaFreeHost(void* pointer) { return release(pointer, "cudaFreeHost"); }

API cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  *pitch = (width + PITCH_BYTES - 1) / PITCH_BYTES * PITCH_BYTES;
  return allocate(pointer, *pitch * height, DEVICE);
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
  if (!memory || memory->kind == HEAP || memory->kind == DEVICE) return fail(cudaErrorInvalidValue);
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
