// Spreads a long launch over the cores. Each takes some clusters, in a process with its own copy of memory.
//
// Their writes are kept only if none met a fault or used a byte that another wrote. Otherwise the launch goes on
// as if they had never run, so the result and every fault are those of one core.
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "machine.h"

namespace {

constexpr u64 BYTES_FOR_A_CORE = 3ull << 30;  // it may watch as much memory as one core alone
constexpr u64 TURNS = 16;                     // of each core, which even out their work

struct Shared { std::atomic<u64> next, finished; };

bool (*is_allowed)();
bool is_helper;
vector<Use> gathered;

u64 usable_cores() {
  cpu_set_t allowed;
  if (!is_allowed || !is_allowed() || sched_getaffinity(0, sizeof allowed, &allowed)) return 1;
  return std::min<u64>(CPU_COUNT(&allowed), sysconf(_SC_PHYS_PAGES) * getpagesize() / BYTES_FOR_A_CORE);
}

vector<Use> uses_so_far() {
  visit_uses([](const char* name, const char* storage, size_t bytes, EmuUse use) { gathered.push_back({name, storage, bytes, use}); });
  return std::move(gathered);
}

// Writes each use to `file`, and after a write its bytes. Addresses are the same as in the parent.
bool help(Shared& shared, u64 count, u64 at_once, FILE* file) {
  const size_t notes = launch.unset_reads.size();
  const bool stored_undefined = launch.stored_undefined;
  const auto is_plain = [&] {
    return !launch.passed_fault.result && !launch.is_partly_watched && launch.unset_reads.size() == notes && launch.stored_undefined == stored_undefined;
  };
  is_helper = true, forget_accesses(), reset_races();
  try {
    for (u64 first; is_plain() && (first = shared.next.fetch_add(at_once)) < count;) run_clusters(first, std::min(first + at_once, count));
    for (const Use& use : uses_so_far()) {
      fwrite(&use, sizeof use, 1, file);
      if (use.kind != EMU_READS) fwrite(use.storage, 1, use.bytes, file);
    }
  } catch (...) {
    return false;
  }
  return is_plain() && !fflush(file) && !ferror(file);
}

// Calls `visit` for each use in a helper's file, when that stands at the written bytes.
template <class Visit> void read_uses(FILE* file, Visit visit) {
  rewind(file);
  for (Use use; fread(&use, sizeof use, 1, file);) visit(use);
}

bool are_independent(const vector<FILE*>& files) {
  vector<std::pair<Use, size_t>> all;
  for (const Use& use : uses_so_far()) all.push_back({use, files.size()});
  for (size_t part = 0; part < files.size(); ++part)
    read_uses(files[part], [&](const Use& use) {
      all.push_back({use, part});
      if (use.kind != EMU_READS) fseek(files[part], use.bytes, SEEK_CUR);
    });
  std::sort(all.begin(), all.end(), [](const auto& a, const auto& b) { return a.first.storage < b.first.storage; });
  vector<Use> latest(files.size() + 1);  // one part's uses do not overlap
  for (const auto& [use, part] : all) {
    for (const Use& other : latest)
      if (use.storage < other.storage + other.bytes && (use.kind != EMU_READS || other.kind != EMU_READS)) return false;
    latest[part] = use;
  }
  return true;
}

}  // namespace

void emu_use_all_cores(bool (*may)()) { is_allowed = may; }

void keep_to_one_core() {
  if (is_helper) throw Fault{};
  launch.needs_one_core = true;
}

bool run_on_all_cores(u64 first, u64 count) {
  const u64 cores = std::min(usable_cores(), count - first);
  if (cores < 2 || launch.needs_one_core || launch.is_partly_watched || launch.passed_fault.result) return false;
  void* page = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return false;
  Shared& shared = *new (page) Shared{{first}, {0}};
  vector<FILE*> files;
  vector<pid_t> helpers;
  while (FILE* file = files.size() < cores ? fdopen(memfd_create("uses", MFD_CLOEXEC), "w+") : nullptr) {
    files.push_back(file);
    if (const pid_t helper = fork(); helper > 0) helpers.push_back(helper);
    else if (!helper) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (help(shared, count, 1 + (count - first) / (cores * TURNS), file)) ++shared.finished;
      else shared.next = count;  // so that the others stop
      _exit(0);
    }
  }
  for (const pid_t helper : helpers)
    while (!waitpid(helper, nullptr, WNOHANG)) show_progress(std::min<u64>(shared.next, count), count), usleep(2000);
  const bool is_kept = shared.finished == cores && are_independent(files);
  for (FILE* file : files) {
    if (is_kept)
      read_uses(file, [&](const Use& use) {
        launch.helpers_uses.push_back(use);
        if (use.kind != EMU_READS && fread(const_cast<char*>(use.storage), 1, use.bytes, file) != use.bytes)
          throw Fault{EMU_NOT_CHECKED, "The emulator could not read back what its other cores wrote."};
      });
    fclose(file);
  }
  munmap(page, sizeof(Shared));
  return is_kept;
}
