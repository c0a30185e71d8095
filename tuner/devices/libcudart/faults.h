// Errors as the program sees them, and faults as the user does. report.py reads what is written here.
#include <cuda_runtime_api.h>
#include <cxxabi.h>
#include <dlfcn.h>
#include <elf.h>
#include <execinfo.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <sstream>
#include <tuple>
#include <utility>
#include <vector>

// Every call takes the lock. After a failed assert in a kernel, every call fails, as on a card.
#define API extern "C" cudaError_t
#define ENTER                            \
  std::lock_guard entered(runtime_lock); \
  const Inside inside;                   \
  if (sticky_error) return last_error = sticky_error

namespace {

using std::string;

int64_t now_ns() { return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1); }

int64_t cpu_now_ns() {
  timespec now;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

// The host's clocks stand still inside the runtime, since emulating takes time that a card would not.
struct Inside {
  static inline int depth;
  static inline int64_t elapsed_ns, cpu_ns, left_at, cpu_left_at;
  Inside() { if (!depth++ && left_at) elapsed_ns += now_ns() - left_at, cpu_ns += std::max<int64_t>(0, cpu_now_ns() - cpu_left_at); }
  ~Inside() { if (!--depth) cpu_left_at = cpu_now_ns(), left_at = now_ns(); }
  // A busy machine lengthens the elapsed time, and threads that work at once lengthen the CPU time.
  static int64_t host_ns() { return std::min(elapsed_ns, cpu_ns); }
};

std::recursive_mutex runtime_lock;
cudaError_t sticky_error;
thread_local cudaError_t last_error;
thread_local bool launch_failed;    // since the last cudaGetLastError
thread_local sigjmp_buf* on_fault;  // set while Python calls a host function

template <class... Part>
string text(const Part&... parts) {
  std::ostringstream joined;
  (joined << ... << parts);
  return joined.str();
}

// The program's part of the call stack, as offsets that report.py turns into a line.
string call_stack(bool in_signal_handler = false) {
  void* frames[32];
  const int count = backtrace(frames, 32);
  Dl_info own, frame;
  dladdr(&sticky_error, &own);
  std::ostringstream offsets;
  for (int i = 0, foreign = 0, kept = 0; i < count && kept < 12; ++i) {
    if (!dladdr(frames[i], &frame) || frame.dli_fbase == own.dli_fbase) continue;
    // A return address follows its call. The frame after the signal's own has the faulting instruction.
    const bool exact = ++foreign == 2 && in_signal_handler;
    if (strstr(frame.dli_fname, ".so.") || strstr(frame.dli_fname, "python")) continue;
    offsets << (kept++ ? "," : "") << std::hex << (char*)frames[i] - (char*)frame.dli_fbase - !exact;
  }
  return offsets.str();
}

string here() { return text("<<at ", call_stack(), ">>"); }

void report(const char* kind, const string& message) {
  static auto& notes = *new std::set<string>;
  if ((!strcmp(kind, "note") || !strcmp(kind, "unchecked")) && !notes.insert(message).second) return;
  if (FILE* file = fopen(getenv("KERNELLAB_REPORT") ?: "/dev/null", "a")) {
    // One command may run several programs, and a call stack means something only in its own.
    char program[4096] = {};
    if (!on_fault && readlink("/proc/self/exe", program, sizeof program - 1) > 0) fprintf(file, "program\t%s%c", program, 0);
    fprintf(file, "%s\t%s%c", kind, message.c_str(), 0);
    fclose(file);
  }
}

// Nothing shows whether the program reads the code, so each failure gets a note.
cudaError_t fail(cudaError_t error) {
  report("note", text(here(), ": A CUDA call fails with ", cudaGetErrorName(error), " (", cudaGetErrorString(error), ")."));
  return last_error = error;
}

[[noreturn]] void stop(const string& message, const char* kind = "crash") {
  report(kind, message);
  fflush(nullptr);
  if (on_fault) siglongjmp(*on_fault, 1);
  _exit(1);
}

// Reports a fault, and returns only if the user wants the later ones too. Those of one `cause` are reported once.
void stop_unless_asked(const string& message, const char* kind, const string& cause) {
  constexpr size_t MOST_FAULTS = 20;
  static auto& causes = *new std::set<string>;
  if (!getenv("KERNELLAB_KEEP_GOING") || causes.size() == MOST_FAULTS) stop(message, kind);
  if (causes.insert(cause).second) report(kind, message);
}

}  // namespace

API cudaPeekAtLastError() {
  std::lock_guard entered(runtime_lock);
  if (std::exchange(launch_failed, false)) report("noticed", "");
  return sticky_error ? sticky_error : last_error;
}

API cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  last_error = cudaSuccess;
  return error;
}

// The errors that this runtime can return, in the words that programs print on a card.
#define ERRORS(X)                                                                                \
  X(cudaSuccess, "no error")                                                                     \
  X(cudaErrorInvalidValue, "invalid argument")                                                   \
  X(cudaErrorMemoryAllocation, "out of memory")                                                  \
  X(cudaErrorInvalidConfiguration, "invalid configuration argument")                             \
  X(cudaErrorInvalidPitchValue, "invalid pitch argument")                                        \
  X(cudaErrorInvalidSymbol, "invalid device symbol")                                             \
  X(cudaErrorInvalidMemcpyDirection, "invalid copy direction for memcpy")                        \
  X(cudaErrorInvalidClusterSize, "a kernel launch error has occurred due to cluster misconfiguration")   \
  X(cudaErrorInvalidDeviceFunction, "invalid device function")                                   \
  X(cudaErrorInvalidDevice, "invalid device ordinal")                                            \
  X(cudaErrorInvalidResourceHandle, "invalid resource handle")                                   \
  X(cudaErrorLaunchOutOfResources, "too many resources requested for launch")                    \
  X(cudaErrorAssert, "device-side assert triggered")                                             \
  X(cudaErrorHostMemoryAlreadyRegistered, "part or all of the requested memory range is already mapped") \
  X(cudaErrorHostMemoryNotRegistered, "pointer does not correspond to a registered memory region")       \
  X(cudaErrorCooperativeLaunchTooLarge, "too many blocks in cooperative launch")
#define NAME(code, words) if (error == code) return #code;
#define WORDS(code, words) if (error == code) return words;

extern "C" const char* cudaGetErrorName(cudaError_t error) { ERRORS(NAME) return "unrecognized error code"; }
extern "C" const char* cudaGetErrorString(cudaError_t error) { ERRORS(WORDS) return "unrecognized error code"; }
