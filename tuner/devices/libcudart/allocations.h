// Every array that the program has allocated.
namespace {

constexpr size_t MEMORY_BYTES = 8ull << 30, GAP_BYTES = 1 << 20, PITCH_BYTES = 512;

enum Kind { DEVICE, MANAGED, PINNED, REGISTERED, HEAP };
constexpr const char* RELEASED_BY[] = {"cudaFree", "cudaFree", "cudaFreeHost", "cudaHostUnregister",
                                       "free or delete"};

struct Allocation {
  Kind kind;
  char *address, *storage;
  size_t bytes;
  string name, freed_at;
  bool owns_pages = kind < REGISTERED;

  bool is_shared_with_device() const { return kind != DEVICE && kind != HEAP; }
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

}  // namespace
