// The emulator's way in from Python, and the functions that the compiler's sanitizers call.

#include <link.h>

alignas(EMULATOR_GAP) char emulator_shared[6 * EMULATOR_GAP];  // the most that a card has, between two gaps

namespace emulator {

void fail(const char* what) { stop(CRASH, "%s at <%#x>.", what, offset_of(__builtin_return_address(0))); }

int shared_pitch() { return regions[0].bytes / (thread_count / block_threads); }

long long ticks() {
  static long long count;
  return count += 1000;
}

static thread_local char anchor;  // makes sure that this library has thread-local storage
static char* shared_base;

static int find_this_library(dl_phdr_info* library, size_t, void*) {
  char *start = reinterpret_cast<char*>(library->dlpi_addr), *writable = nullptr, *end = start;
  for (const auto* part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; ++part)
    if (part->p_type == PT_LOAD) {
      if (part->p_flags & PF_W && !writable) writable = start + part->p_vaddr;
      end = start + part->p_vaddr + part->p_memsz;
    }
  if (message < start || message >= end) return 0;
  code_base = start, variables_start = writable, shared_base = static_cast<char*>(library->dlpi_tls_data);
  return 1;
}

static void run_grid() {
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z)
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
      for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
        for (Region* region = regions; region < regions_end; ++region)
          if (region->space == SHARED) memset(region->start, 0xff, region->bytes);  // NaN
        run_block();
        if (result || thread_count > block_threads) return;
      }
}

static void locate() {
  *static_cast<volatile char*>(&anchor) = 0;
  dl_iterate_phdr(find_this_library, nullptr);
}

EMULATOR_EXPORT char* emulator_library() { return locate(), code_base; }
EMULATOR_EXPORT char* emulator_static_shared() { return locate(), shared_base; }
EMULATOR_EXPORT char* emulator_dynamic_shared() { return emulator_shared + EMULATOR_GAP; }
EMULATOR_EXPORT const char* emulator_message() { return message; }

// `sizes` is the grid and then the block. In a cluster, the whole grid runs at once.
EMULATOR_EXPORT int emulator_launch(void (*entry)(const long*), const long* args, int arg_count, const uint3* sizes,
                                    Region* first, int count, int is_cluster) {
  kernel = entry, arguments = args, argument_count = arg_count, gridDim = sizes[0], blockDim = sizes[1];
  regions = first, regions_end = first + count;
  result = FINISHED, now = 0, contested.address = nullptr, fenced_from.clear(), fenced_at.clear();
  for (Region* region = regions; region < regions_end; ++region)
    if (region->space == GLOBAL || region->space == SHARED)
      region->words = static_cast<Word*>(calloc(region->bytes / 4 + 1, sizeof(Word)));
  stacks = static_cast<char*>(mmap(nullptr, MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0));
  block_threads = blockDim.x * blockDim.y * blockDim.z;
  thread_count = block_threads * (is_cluster ? gridDim.x : 1);
  for (unsigned id = 0; id < unsigned(thread_count); ++id) {
    threads[id].index = {id % blockDim.x, id / blockDim.x % blockDim.y, id % block_threads / blockDim.x / blockDim.y};
    threads[id].met_warp = threads[id].met_block = 0;
    start_fiber(id);
  }
  run_grid();
  munmap(stacks, MAX_THREADS * STACK_BYTES);
  for (Region* region = regions; region < regions_end; ++region) free(region->words);
  return result;
}

#define CALLER __builtin_return_address(0)
#define ACCESSES(prefix, bytes)                                                                  \
  extern "C" void prefix##read##bytes(void* address) { access(address, bytes, READ, CALLER); }   \
  extern "C" void prefix##write##bytes(void* address) { access(address, bytes, WRITE, CALLER); }
ACCESSES(__tsan_, 1) ACCESSES(__tsan_, 2) ACCESSES(__tsan_, 4) ACCESSES(__tsan_, 8) ACCESSES(__tsan_, 16)
ACCESSES(__tsan_unaligned_, 2) ACCESSES(__tsan_unaligned_, 4)
ACCESSES(__tsan_unaligned_, 8) ACCESSES(__tsan_unaligned_, 16)
extern "C" void __tsan_read_range(void* address, size_t bytes) { access(address, bytes, READ, CALLER); }
extern "C" void __tsan_write_range(void* address, size_t bytes) { access(address, bytes, WRITE, CALLER); }
extern "C" void __tsan_init() {}
extern "C" void __tsan_func_entry(void*) {}
extern "C" void __tsan_func_exit() {}

// What the other sanitizers pass: a place in the source, and a type with its name.
struct Place { const char* file; unsigned line, column; };
struct Type { unsigned short kind, bits_and_sign; char name[1]; };
struct BadIndex { Place place; Type *array, *index; };
struct BadPointer { Place place; Type* type; unsigned char log_alignment; };

extern "C" void __ubsan_handle_out_of_bounds(BadIndex* report, long index) {
  stop(CRASH, "goes out of bounds at <%#x>: index %d of an array %s.", offset_of(CALLER), int(index),
       report->array->name);
}

extern "C" void __ubsan_handle_type_mismatch_v1(BadPointer* report, size_t address) {
  const size_t alignment = size_t(1) << report->log_alignment;
  stop(CRASH, "makes a misaligned access at <%#x>: a %s must start at a multiple of %zu bytes, and this is %zu "
       "past one.", offset_of(CALLER), report->type->name, alignment, address % alignment);
}

extern "C" void __ubsan_handle_divrem_overflow(void*, void*, void*) {
  stop(CRASH, "divides an integer by zero at <%#x>.", offset_of(CALLER));
}

extern "C" void __ubsan_handle_missing_return(void*) {
  stop(CRASH, "leaves the function at <%#x> without returning a value.", offset_of(CALLER));
}

}  // namespace emulator
