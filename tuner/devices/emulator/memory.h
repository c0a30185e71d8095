// Every memory access of a kernel comes through here, to be held to its array's bounds and checked for races.
// Each word remembers who last wrote it and who first read it. Two threads race on it if one writes and
// no barrier lies between them, whichever order they happened to run in.

namespace emulator {

enum Space : long { READ_ONLY, GLOBAL, SHARED, CONSTANT };
enum Kind : char { READ, WRITE, ATOMIC };

struct Access { unsigned time, code; short thread; Kind kind; };
struct Word { Access write, read; };
struct Region { const char* name; char* start; size_t bytes; Space space; long item_bytes; Word* words; };

static Region *regions, *regions_end;
static char* variables_start;  // below this lie the library's code and literals
static std::vector<unsigned> fenced_from, fenced_at;  // stretches of time whose writes other blocks may see

// Two threads may store the same value. That shows only after the store, so the verdict waits until then.
static struct { unsigned* address; unsigned before; Region* region; Access mine, other; } contested;

[[noreturn]] static void report_race(Region* region, void* address, Access mine, Access other) {
  static const char* const VERBS[] = {"reads", "writes", "updates"};
  const uint3 index = threads[other.thread].index;
  const bool same_block = other.time >= block_started && other.thread / block_threads == current / block_threads;
  stop(WRONG, "%s %s[%ld] at <%#x>, and thread (%u, %u, %u) of %s block %s it at <%#x>. That is a race: %s.",
       VERBS[mine.kind], region->name, (static_cast<char*>(address) - region->start) / region->item_bytes, mine.code,
       index.x, index.y, index.z, same_block ? "the same" : "another", VERBS[other.kind], other.code,
       region->space == SHARED && mine.code != other.code ? "a barrier, __syncthreads(), is missing between them"
                                                          : "give each element to one thread, or use atomicAdd");
}

static void settle_write() {
  unsigned* address = contested.address;
  contested.address = nullptr;
  if (address && *address != contested.before)
    report_race(contested.region, address, contested.mine, contested.other);
}

static bool is_fenced(unsigned time) {
  const auto fence = std::lower_bound(fenced_at.begin(), fenced_at.end(), time);
  return fence != fenced_at.end() && fenced_from[fence - fenced_at.begin()] <= time;
}

// Whether an earlier access is sure to be over before the current thread's.
static inline bool is_ordered(const Access& earlier, Space space) {
  if (earlier.time < block_started) return earlier.time == 0 || space == SHARED || is_fenced(earlier.time);
  if (earlier.time < last_barrier || earlier.thread == current) return true;
  if (earlier.time < threads[current].met_block && earlier.thread / block_threads == current / block_threads)
    return true;
  return earlier.thread / 32 == current / 32 && earlier.time < threads[current].met_warp &&
         earlier.time < threads[earlier.thread].met_warp;
}

static inline void note_word(Region* region, char* address, Kind kind, unsigned code) {
  Word& word = region->words[(address - region->start) / 4];
  const Access mine = {now, code, short(current), kind};
  const bool after_write = is_ordered(word.write, region->space) || (kind == ATOMIC && word.write.kind == ATOMIC);
  const bool after_read = is_ordered(word.read, region->space);
  if (kind == READ) {
    if (!after_write) report_race(region, address, mine, word.write);
    if (after_read) word.read = mine;
    return;
  }
  if (!after_write || !after_read) {
    const Access other = after_write ? word.read : word.write;
    if (kind == ATOMIC || other.kind == ATOMIC) report_race(region, address, mine, other);
    unsigned* first_word = reinterpret_cast<unsigned*>(address);
    if (!contested.address) contested = {first_word, *first_word, region, mine, other};
  }
  word.write = mine;
  if (region->space == GLOBAL) threads[current].wrote_output = true;
}

[[noreturn]] static void report_stray(char* address, Kind kind, unsigned code) {
  static const char* const SPACES[] = {"global", "global", "shared", "constant"};
  const char* verb = kind == READ ? "reads" : "writes";
  Region* nearest = nullptr;
  size_t least = size_t(1) << 26;
  for (Region* region = regions; region < regions_end; ++region) {
    const char* end = region->start + region->bytes;
    const size_t distance = address < region->start ? region->start - address : address - end;
    if (distance < least) least = distance, nearest = region;
  }
  if (!nearest) stop(CRASH, "%s out of bounds at <%#x>, far from every array.", verb, code);
  const long offset = address - nearest->start, size = nearest->item_bytes;
  stop(CRASH, "%s out of bounds at <%#x>: element %ld of %s, which has %ld in %s memory.", verb, code,
       (offset < 0 ? offset - size + 1 : offset) / size, nearest->name, nearest->bytes / size,
       SPACES[nearest->space]);
}

template <class T> static inline bool is_in(const char* address, const T* start, size_t bytes = sizeof(T)) {
  return size_t(address - reinterpret_cast<const char*>(start)) < bytes;
}

// What a kernel may touch that is no array: local variables, its place in the grid, arguments and literals.
static inline bool is_unwatched(const char* address) {
  return is_in(address, stacks, MAX_THREADS * STACK_BYTES) || is_in(address, &threadIdx) ||
         is_in(address, &blockIdx) || is_in(address, &blockDim) || is_in(address, &gridDim) ||
         is_in(address, arguments, argument_count * sizeof(long)) || is_in(address, &warp_values) ||
         is_in(address, code_base, variables_start - code_base);
}

static inline void access(const volatile void* pointer, size_t bytes, Kind kind, void* return_address) {
  char* address = (char*)pointer;
  if (contested.address) settle_write();
  Region* region = regions;
  while (region < regions_end && !is_in(address, region->start, region->bytes)) ++region;
  if (region == regions_end) {
    if (!regions || is_unwatched(address)) return;  // there are no regions while the library is being loaded
    report_stray(address, kind, offset_of(return_address));
  }
  if (address + bytes > region->start + region->bytes)
    report_stray(region->start + region->bytes, kind, offset_of(return_address));
  if (!region->words) {
    if (kind == READ) return;
    stop(WRONG, "overwrites %s[%ld] at <%#x>. Inputs and weights must come back unchanged.", region->name,
         (address - region->start) / region->item_bytes, offset_of(return_address));
  }
  for (size_t done = 0; done + 4 <= bytes; done += 4)
    note_word(region, address + done, kind, offset_of(return_address));
}

void* copy_bytes(void* to, const void* from, size_t bytes) {
  if (!bytes) return to;
  access(from, bytes, READ, __builtin_return_address(0));
  access(to, bytes, WRITE, __builtin_return_address(0));
  return memmove(to, from, bytes);
}

void* set_bytes(void* to, int value, size_t bytes) {
  if (bytes) access(to, bytes, WRITE, __builtin_return_address(0));
  return memset(to, value, bytes);
}

void fence() {
  fenced_from.push_back(block_started), fenced_at.push_back(now++);
}

void atomic_update(void* address, int bytes, void (*update)(void*, void*), void* context) {
  access(address, bytes, ATOMIC, __builtin_return_address(0));
  update(address, context);
}

// Until it is waited for, a copy leaves NaN where it will land.
void start_copy(void* to, const void* from, int bytes, bool valid) {
  void* code = __builtin_return_address(0);
  const int alignment = bytes < 16 ? bytes : 16;
  if (bytes % alignment || size_t(to) % alignment || (valid && size_t(from) % alignment))
    stop(CRASH, "starts a misaligned copy at <%#x>: both addresses must be multiples of %d.", offset_of(code),
         alignment);
  if (valid) access(from, bytes, READ, code);
  access(to, bytes, WRITE, code);
  memset(to, 0xff, bytes);
  Thread& thread = threads[current];
  thread.copies.push_back({to, valid ? from : nullptr, bytes, thread.groups, code});
}

int commit_copies() { return threads[current].groups++; }

void wait_for_copies(int pending) { wait_for_group(threads[current].groups - pending - 1); }

void wait_for_group(int last) {
  Thread& thread = threads[current];
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() && copy->group <= last; ++copy) {
    access(copy->to, copy->bytes, WRITE, copy->code);
    copy->from ? memcpy(copy->to, copy->from, copy->bytes) : memset(copy->to, 0, copy->bytes);
  }
  thread.copies.erase(thread.copies.begin(), copy);
}

}  // namespace emulator
