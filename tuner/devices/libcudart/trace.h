// For `profile --program`: a line for each launch, copy and allocation, as tuner/programs/events.py reads them.
namespace {

// Whether only a few blocks of each launch run, for their counts.
bool is_sampled() { return getenv("KERNELLAB_COUNTS") && !getenv("KERNELLAB_IN_FULL"); }

FILE* trace_file() {
  static const char* folder = getenv("KERNELLAB_TRACE");
  static FILE* file = folder ? fopen(text(folder, "/", getpid()).c_str(), "a") : nullptr;
  return file;
}

void trace(const char* kind, const string& name, size_t size, const string& key = "") {
  if (FILE* file = trace_file()) {
    fprintf(file, "%s\t%s\t%ld\t-1\t%zu\t%s\n", kind, name.c_str(), Inside::host_ns(), size, key.c_str());
    fflush(file);  // the program may abort, as at a failed assert
  }
}

// Rewrites the file that a progress bar follows, a few times a second.
const char* running_kernel;
uint64_t launches_so_far;
void show_progress(uint64_t started, uint64_t clusters) {
  static const char* path = getenv("KERNELLAB_PROGRESS");
  static int64_t next_ns;
  if (!path || now_ns() < next_ns) return;
  next_ns = now_ns() + 250'000'000;
  if (FILE* file = fopen(path, "w")) fprintf(file, "%lu %lu %lu %s\n", launches_so_far, started, clusters, running_kernel), fclose(file);
}

}  // namespace
