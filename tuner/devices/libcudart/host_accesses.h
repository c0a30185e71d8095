// Host code runs as it is, so its accesses are seen by protecting pages: device and freed memory always, and
// pinned or managed memory while the device may still be using it.
namespace {

constexpr int MOST_STEPS = 20000;  // between two CUDA calls. After them a page stays open
#ifdef __x86_64__
void set_single_step(void* context, bool is_on) {
  constexpr greg_t TRAP_FLAG = 0x100;
  greg_t& flags = ((ucontext_t*)context)->uc_mcontext.gregs[REG_EFL];
  flags = is_on ? flags | TRAP_FLAG : flags & ~TRAP_FLAG;
}
#else
void set_single_step(void*, bool) {}
#endif

struct Guard {
  char *start, *end;
  int protection;
};
auto& guards = *new std::vector<Guard>;  // those that allow less come later
auto& opened = *new std::map<char*, int>;  // pages that allow more for one instruction
int steps;

char* page_of(const void* address) { return (char*)(uintptr_t(address) & -uintptr_t(getpagesize())); }

void open_pages() {
  for (const Guard& guard : guards) mprotect(guard.start, guard.end - guard.start, PROT_READ | PROT_WRITE);
  guards.clear(), opened.clear(), steps = 0;
}

void guard_pages() {
  open_pages();
  for (const int protection : {PROT_READ, PROT_NONE})
    for (const auto& [group, spans] : pending) {
      if (!group.host_sees_it || (group.use == EMU_READS) != (protection == PROT_READ)) continue;
      for (const auto& [start, span] : spans) {
        Guard guard = {page_of(start), page_of(span.end + getpagesize() - 1), protection};
        if (const Allocation* memory = allocation_at(start); !memory->owns_pages) {  // the heap has the rest of them
          guard.start = std::max(guard.start, page_of(memory->address + getpagesize() - 1));
          guard.end = std::min(guard.end, page_of(memory->address + memory->bytes));
        }
        Guard* last = guards.empty() ? nullptr : &guards.back();
        if (last && last->protection == protection && last->start <= guard.start && guard.start <= last->end)
          last->end = std::max(last->end, guard.end);
        else if (guard.start < guard.end) guards.push_back(guard);
      }
    }
  for (const Guard& guard : guards) mprotect(guard.start, guard.end - guard.start, guard.protection);
}

// A page's protection tells a read from a write: an access that faults where reading is allowed is a write.
void check_host_access(const char* address, int protection, void* context) {
  const bool writes = protection == PROT_READ;
  for (auto& [group, spans] : pending) {
    const auto span = first_overlap(spans, address);
    if (span == spans.end() || span->first > address || (group.use == EMU_READS && !writes)) continue;
    if (group.use == EMU_SIGNALS) return wait_for(VectorClock(group.stream->clock));  // the host polls a volatile flag
    const string both = text("<<at ", call_stack(true), ">>: Host code ", writes ? "writes " : "accesses ", allocation_at(address)->name,
                             ", while ", may_still_use(*span->second.works[0], group.use), ".");
    if (span->second.is_over(called_back)) return trust_callbacks(both), wait_for(called_back);
    stop(both + " That is a race: cudaDeviceSynchronize, or a wait for that stream, is missing between them.", "wrong");
  }
  // These bytes only share a page with busy ones.
  const bool steps_on = ++steps < MOST_STEPS;
  const int allowed = writes ? PROT_READ | PROT_WRITE : PROT_READ;
  mprotect(page_of(address), getpagesize(), opened[page_of(address)] = allowed);
  set_single_step(context, steps_on);
}

int protection_of(const char* address) {
  if (const auto page = opened.find(page_of(address)); page != opened.end()) return page->second;
  int protection = PROT_READ | PROT_WRITE;
  for (const Guard& guard : guards)
    if (guard.start <= address && address < guard.end) protection = guard.protection;
  return protection;
}

void after_single_step(int, siginfo_t*, void* context) {
  std::lock_guard entered(runtime_lock);
  set_single_step(context, false);
  for (const auto& page : std::exchange(opened, {})) mprotect(page.first, getpagesize(), protection_of(page.first));
}

void on_bad_access(int, siginfo_t* signal, void* context) {
  std::lock_guard entered(runtime_lock);
  const char* address = (const char*)signal->si_addr;
  if (const int protection = protection_of(address); !(protection & PROT_WRITE)) return check_host_access(address, protection, context);
  const Allocation* memory = allocation_at(address);
  const bool is_usable = memory && memory->is_shared_with_device() && memory->freed_at.empty();
  if (is_usable && address < memory->address + memory->bytes && memory->owns_pages) return;  // another thread has opened the page
  const string place = text("<<at ", call_stack(true), ">>: Host code ");
  if (!memory && emu_storage(uint64_t(address), 1)) stop(place + "accesses device memory. Copy it with cudaMemcpy.");
  if (!memory) stop(text(place, "accesses the invalid address ", signal->si_addr, "."));
  const string accesses = text(place, "accesses ", memory->name);
  if (!memory->freed_at.empty()) stop(text(accesses, ", which was freed at ", memory->freed_at, "."));
  if (memory->kind == DEVICE) stop(accesses + ", which is device memory. Copy it with cudaMemcpy.");
  stop(text(accesses, " beyond its ", memory->bytes, " bytes."));
}

// Returns the earlier handler.
struct sigaction handle(int number, void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction ours = {}, earlier;
  ours.sa_sigaction = handler;
  ours.sa_flags = SA_SIGINFO;
  sigaction(number, &ours, &earlier);
  return earlier;
}

}  // namespace
