// Kernel launches: refused where a card refuses them, and otherwise run to their end on the emulator.
namespace {

struct Configuration {
  dim3 grid, block;
  size_t shared;
  cudaStream_t stream;
  string place;  // of the <<<...>>>
  dim3 cluster = {0, 0, 0};
  bool cooperative = false;
};

struct Refusal {
  cudaError_t error;
  string why;
};

thread_local std::vector<Configuration> pushed;

size_t count(dim3 sizes) { return size_t(sizes.x) * sizes.y * sizes.z; }
size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

EmuKernel describe(const Kernel& kernel) {
  EmuKernel description;
  if (!emu_kernel(loaded(kernel.module), kernel.name, &description))
    stop(text(here(), ": ", kernel.name, " has no code for sm_", ARCH, "."), "invalid");
  return description;
}

string demangled(const Kernel& kernel) {
  char* full = abi::__cxa_demangle(kernel.name, nullptr, nullptr, nullptr);
  const string name = full ? full : kernel.name;
  free(full);
  return name;
}

string name_of(const Kernel& kernel) {
  string name = demangled(kernel);
  if (name.rfind("void ", 0) == 0) name.erase(0, 5);
  return name.substr(0, name.find_first_of("(<", 1));
}

size_t most_dynamic_shared(const Kernel& kernel) {
  return kernel.most_dynamic_shared ?: DEFAULT_SHARED - describe(kernel).shared_bytes;
}

size_t warps_by_registers(const Kernel& kernel) { return REGISTERS / 4 / (32 * round_up(kernel.registers, 8)) * 4; }

int resident_blocks(const Kernel& kernel, size_t threads, size_t dynamic_shared) {
  const size_t warps = std::min<size_t>(SM_THREADS / 32, warps_by_registers(kernel));
  const size_t shared = round_up(describe(kernel).shared_bytes + dynamic_shared + SM_RESERVED, 128);
  return std::min({size_t(SM_BLOCKS), warps / (round_up(threads, 32) / 32), SM_SHARED / (shared ?: 1)});
}

Refusal examine_cluster(const Kernel& kernel, const Configuration& launch) {
  const EmuKernel description = describe(kernel);
  const dim3 own(description.cluster[0], description.cluster[1], description.cluster[2]);
  const dim3 cluster = count(launch.cluster) ? launch.cluster : own;
  if (count(own) > 1 && std::tie(own.x, own.y, own.z) != std::tie(cluster.x, cluster.y, cluster.z))
    return {cudaErrorInvalidClusterSize, "its cluster attribute contradicts its __cluster_dims__"};
  const size_t limit = ARCH < 90 ? 1 : kernel.has_large_clusters ? MAX_LARGE_CLUSTER : MAX_CLUSTER;
  if (count(cluster) > limit)
    return {cudaErrorInvalidClusterSize, text("a cluster has ", count(cluster), " blocks, and the limit is ", limit,
                                              limit == MAX_CLUSTER ? ", or 16 with cudaFuncAttributeNonPortableClusterSizeAllowed" : "")};
  if (launch.grid.x % cluster.x || launch.grid.y % cluster.y || launch.grid.z % cluster.z)
    return {cudaErrorInvalidClusterSize, "its clusters do not divide its grid"};
  return {};
}

Refusal examine(const Kernel& kernel, const Configuration& launch) {
  const unsigned grid[] = {launch.grid.x, launch.grid.y, launch.grid.z};
  const unsigned block[] = {launch.block.x, launch.block.y, launch.block.z};
  const size_t threads = count(launch.block);
  for (int axis = 0; axis < 3; ++axis)
    for (auto [what, size, limit] : {std::tuple("grid", grid[axis], MAX_GRID[axis]), {"block", block[axis], MAX_BLOCK[axis]}})
      if (size < 1 || size > unsigned(limit))
        return {cudaErrorInvalidValue, text("its ", what, " is ", size, " along ", "xyz"[axis], ", outside 1 to ", limit)};
  if (threads > MAX_THREADS)
    return {cudaErrorInvalidValue, text("a block has ", threads, " threads, and the limit is ", MAX_THREADS)};
  if (threads > describe(kernel).max_threads)
    return {cudaErrorInvalidValue, text("a block has ", threads, " threads, more than its __launch_bounds__")};
  if (launch.shared > most_dynamic_shared(kernel))
    return {cudaErrorInvalidValue, text("it asks for ", launch.shared, " bytes of dynamic shared memory, and may have ",
                                        most_dynamic_shared(kernel), ". See cudaFuncSetAttribute")};
  if (threads > 32 * warps_by_registers(kernel))
    return {cudaErrorLaunchOutOfResources, text("it needs ", kernel.registers, " registers for each of ", threads, " threads")};
  if (launch.cooperative && count(launch.grid) > size_t(multiprocessors()) * resident_blocks(kernel, threads, launch.shared))
    return {cudaErrorCooperativeLaunchTooLarge, "its blocks cannot all be resident"};
  return examine_cluster(kernel, launch);
}

// The commonest cause of a stray access.
string host_pointers(const EmuKernel& description, void** arguments) {
  for (unsigned i = 0; i < description.parameter_count; ++i) {
    if (description.sizes[i] != sizeof(void*)) continue;
    const uint64_t address = *(uint64_t*)arguments[i];
    const Allocation* memory = allocation_at((void*)address);
    const bool is_mapped = !msync((void*)(address & -getpagesize()), 1, MS_ASYNC);  // as the stack and globals are
    if (memory ? memory->kind == HEAP : is_mapped && !emu_storage(address, 1))
      return text("\nArgument ", i + 1, " points to host memory, which a kernel cannot access.");
  }
  return "";
}

// For predictions: a few blocks run, and a line of JSON goes to the file.
int write_counts(const char* path, const Kernel& kernel, const EmuLaunch& request, const string& shape, bool is_new) {
  const int result = is_new ? emu_count(loaded(kernel.module), kernel.name, &request) : EMU_OK;
  if (FILE* file = result == EMU_OK ? fopen(path, "a") : nullptr) {
    const string name = trace_file() ? demangled(kernel) : name_of(kernel);
    fprintf(file, "[\"%s\",\"%s\",\"%s\",%d,%s]\n", name.c_str(), kernel.name, shape.c_str(), kernel.registers, is_new ? emu_message() : "null");
    fclose(file);
  }
  return result;
}

// A launch like an earlier one is only noted. Of a whole program, only each kernel's first few shapes are counted.
int count_launch(const char* path, const Kernel& kernel, const EmuLaunch& request) {
  constexpr size_t MOST_SHAPES = 8;
  const auto &[x, y, z] = request.grid;
  const auto &[width, height, depth] = request.block;
  const string shape = text(x, ",", y, ",", z, " ", width, ",", height, ",", depth, " ", request.shared_bytes);
  static auto& known = *new std::map<string, std::set<string>>;
  std::set<string>& shapes = known[text(path, kernel.name)];
  const bool is_new = (!trace_file() || shapes.size() < MOST_SHAPES) && shapes.insert(shape).second;
  trace("kernel", demangled(kernel), size_t(x) * y * z, shape);
  if (!is_new && trace_file()) return EMU_OK;
  if (is_sampled()) return write_counts(path, kernel, request, shape, is_new);

  // The whole launch follows, so the counted blocks write to a child's copy of the memory.
  fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO), _exit(write_counts(path, kernel, request, shape, true));
  waitpid(child, nullptr, 0);
  return EMU_OK;
}

bool has_no_registered_memory() {
  return std::none_of(allocations.begin(), allocations.end(), [](const auto& each) { return each.second.kind == REGISTERED; });
}

int run_in_order(const Queued& work, const Kernel& kernel, const EmuLaunch& request) {
  // A race ends the program, so the emulator finishes its own work first.
  static auto& uses = *new std::vector<std::tuple<string, const char*, size_t, EmuUse>>;
  uses.clear();
  emu_report_uses([](const char* name, const char* storage, size_t bytes, EmuUse use) { uses.emplace_back(name, storage, bytes, use); });
  emu_use_all_cores(has_no_registered_memory);
  const int result = emu_launch(loaded(kernel.module), kernel.name, &request);
  emu_report_uses(nullptr);
  for (const auto& [name, storage, bytes, use] : uses) touch(work, use, name, storage, bytes);
  return result;
}

cudaError_t run(const void* function, void** arguments, const Configuration& launch) {
  ENTER;
  CUstream_st& queue = stream_of(launch.stream);
  const auto found = kernels.find(function);
  if (found == kernels.end()) return fail(cudaErrorInvalidDeviceFunction);
  const Kernel& kernel = found->second;
  if (const Refusal refusal = examine(kernel, launch); refusal.error) {
    // The functions that launch return their error. <<<...>>> only leaves it for cudaGetLastError.
    const bool is_returned = launch.place.empty();
    launch_failed |= !is_returned;
    report(is_returned ? "note" : "unnoticed",
           text(is_returned ? here() : launch.place, ": The launch of ", name_of(kernel), " failed: ", refusal.why, "."));
    return last_error = refusal.error;
  }
  const EmuKernel description = describe(kernel);
  std::vector<char> parameters(description.parameter_bytes);
  for (unsigned i = 0; i < description.parameter_count; ++i)
    memcpy(&parameters[description.offsets[i]], arguments[i], description.sizes[i]);
  const auto &[grid, block, shared, stream, place, cluster, cooperative] = launch;
  const EmuLaunch request = {{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, {cluster.x, cluster.y, cluster.z},
                             uint32_t(shared), cooperative, multiprocessors(), 0, parameters.data()};
  const char* counts = getenv("KERNELLAB_COUNTS");
  const Queued work = enqueue(queue, name_of(kernel), place.empty() ? here() : place);
  open_pages();
  running_kernel = work->name.c_str(), ++launches_so_far, emu_report_progress(show_progress);
  if (getenv("KERNELLAB_KEEP_GOING")) emu_keep_going();
  int result = counts ? count_launch(counts, kernel, request) : EMU_OK;
  if (!is_sampled()) result = run_in_order(work, kernel, request);
  guard_pages();
  if (*emu_unchecked()) report("unchecked", emu_unchecked());
  if (emu_stored_undefined() && *emu_notes()) unset_read = string(emu_notes(), strcspn(emu_notes(), "\n"));
  std::istringstream notes(emu_notes());
  for (string note; std::getline(notes, note);) report("note", note);
  if (result == EMU_OK) return cudaSuccess;

  const string message = text(emu_message(), "\n", name_of(kernel), " was launched at ", work->place, ".");
  if (result == EMU_ASSERT) {  // a card reports this one, and the program may go on to handle it
    report("crash", message);
    sticky_error = cudaErrorAssert;
    wait_for(all_streams);  // no work outlives it, and every wait from now on fails
    return cudaSuccess;
  }
  constexpr const char* KINDS[] = {"", "crash", "wrong", "not-checked", "invalid"};  // by EmuResult
  stop_unless_asked(message + (result == EMU_CRASH ? host_pointers(description, arguments) : ""), KINDS[result], work->place);
  return cudaSuccess;
}

}  // namespace

#define FIND_KERNEL(function)                                                  \
  ENTER;                                                                       \
  if (!kernels.count(function)) return fail(cudaErrorInvalidDeviceFunction);   \
  Kernel& kernel = kernels[function]

// nvcc turns <<<...>>> into these four calls.
extern "C" unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  const std::lock_guard entered(runtime_lock);
  const Inside inside;
  pushed.push_back({grid, block, shared, stream, here()});
  return 0;
}
API __cudaPopCallConfiguration(dim3*, dim3*, size_t*, void*) { return cudaSuccess; }
API __cudaGetKernel(const void** handle, const void* function) { return *handle = function, cudaSuccess; }
API __cudaLaunchKernel(const void* handle, dim3, dim3, void** arguments, size_t, cudaStream_t) {
  if (pushed.empty()) stop(text(here(), ": A kernel is called without <<<...>>>."));
  const Configuration launch = pushed.back();
  pushed.pop_back();
  return run(handle, arguments, launch);
}

API cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream) {
  return run(function, arguments, {grid, block, shared, stream});
}

API cudaLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block, void** arguments, size_t shared,
                                cudaStream_t stream) {
  return run(function, arguments, {grid, block, shared, stream, "", {0, 0, 0}, true});
}

API cudaLaunchKernelExC(const cudaLaunchConfig_t* given, const void* function, void** arguments) {
  Configuration launch = {given->gridDim, given->blockDim, given->dynamicSmemBytes, given->stream};
  for (unsigned i = 0; i < given->numAttrs; ++i) {
    const auto& [x, y, z] = given->attrs[i].val.clusterDim;
    if (given->attrs[i].id == cudaLaunchAttributeClusterDimension) launch.cluster = {x, y, z};
    if (given->attrs[i].id == cudaLaunchAttributeCooperative) launch.cooperative = given->attrs[i].val.cooperative;
  }
  return run(function, arguments, launch);
}

API cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  FIND_KERNEL(function);
  if (attribute == cudaFuncAttributeNonPortableClusterSizeAllowed) kernel.has_large_clusters = value;
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (size_t(value) + describe(kernel).shared_bytes > SM_SHARED - SM_RESERVED) return fail(cudaErrorInvalidValue);
  kernel.most_dynamic_shared = value;
  return cudaSuccess;
}

API cudaFuncGetName(const char** name, const void* function) {
  FIND_KERNEL(function);
  return answer(name, kernel.name);
}

API cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  FIND_KERNEL(function);
  *attributes = {};
  attributes->sharedSizeBytes = describe(kernel).shared_bytes;
  attributes->maxDynamicSharedSizeBytes = most_dynamic_shared(kernel);
  attributes->maxThreadsPerBlock = std::min<size_t>(describe(kernel).max_threads, 32 * warps_by_registers(kernel));
  attributes->numRegs = kernel.registers;
  attributes->ptxVersion = attributes->binaryVersion = ARCH;
  return cudaSuccess;
}

API cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* function, int threads,
                                                           size_t shared, unsigned) {
  FIND_KERNEL(function);
  return threads > 0 ? answer(blocks, resident_blocks(kernel, threads, shared)) : fail(cudaErrorInvalidValue);
}

API cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function, int threads, size_t shared) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads, shared, 0);
}

// The two ways in. A program calls the first before main. Python has the second call a host function.
extern "C" void kernellab_start() {
  call_stack();  // its first use loads a library, which a signal handler must not
  const Inside inside;  // starts the host's clock
  if (getenv("KERNELLAB_TRACE")) atexit([] { Inside(), trace("end", "", 0); });
  handle(SIGSEGV, on_bad_access), handle(SIGTRAP, after_single_step);
}

extern "C" void kernellab_call(void (*function)(void*), void* argument) {
  call_stack();
  const struct sigaction on_access = handle(SIGSEGV, on_bad_access), on_trap = handle(SIGTRAP, after_single_step);
  sigjmp_buf fault;
  sticky_error = last_error = cudaSuccess;
  if (!sigsetjmp(*(on_fault = &fault), true)) function(argument);
  on_fault = nullptr;
  if (last_error) report("invalid", text("A launch or a CUDA call failed, and nothing cleared its error: ", cudaGetErrorString(last_error), "."));
  wait_for(all_streams);
  sigaction(SIGSEGV, &on_access, nullptr), sigaction(SIGTRAP, &on_trap, nullptr);
}
