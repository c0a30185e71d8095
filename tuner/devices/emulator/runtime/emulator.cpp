// The way in: modules, memory and launches, and the wording that all faults share.
#include <stdio.h>
#include <unistd.h>

#include <new>

#include "counting.h"

Launch launch;

namespace {

string message, notes, unchecked;
bool stored_undefined;
UseVisitor use_visitor;

Program& program_of(Module& module, const Function& kernel) {
  const auto found = module.programs.find(kernel.name);
  return found != module.programs.end() ? found->second : module.programs[kernel.name] = link(module, kernel);
}

void initialize(const Module& module, const Variable& variable, char* storage) {
  const Type type{variable.item_bytes == 8 ? Type::F64 : Type::F32};
  for (Term term : variable.initial) {
    const int shift = term.negated ? term.value >> 56 : 0;  // one byte of an address
    if (term.negated) term.value &= (1ull << 56) - 1;
    const u64 value = term.kind == Term::DOUBLE ? round_to(type, as<double>(term.value)) : module.address_of(term) >> shift;
    memcpy(storage, &value, variable.item_bytes), storage += variable.item_bytes;
  }
}

bool keeps_going;

string run(Module& module, const char* name, const EmuLaunch& request, bool is_counted) {
  const Function* kernel = module.ptx.find(name);
  if (!kernel || !kernel->is_kernel) throw Fault{EMU_INVALID, format("There is no kernel %s.", name)};
  launch = {request, &module, &program_of(module, *kernel), kernel};
  launch.parameter_region = {Region::PARAMETER, "the arguments", PARAMETER_WINDOW, kernel->parameter_bytes, (char*)request.parameters, 1, {}};
  if (!launch.cluster[0]) memcpy(launch.cluster, kernel->cluster, sizeof launch.cluster);
  if (!launch.multiprocessors) launch.multiprocessors = 1;
  for (int axis = 0; axis < 3; ++axis)
    if (!launch.block[axis] || !launch.cluster[axis] || launch.grid[axis] % launch.cluster[axis])
      throw Fault{EMU_INVALID, format("The grid has %u blocks along %c, which clusters of %u do not divide.", launch.grid[axis], 'x' + axis, launch.cluster[axis])};
  if (u64(launch.block[0]) * launch.block[1] * launch.block[2] > kernel->max_threads)
    throw Fault{EMU_INVALID, format("A block of this kernel may have at most %u threads.", kernel->max_threads)};
  if (launch.cooperative) launch.grid_workspace = allocate_region(Region::GLOBAL, "the grid's barrier", 64, 4)->address;
  reset_races();
  launch.is_counted = is_counted;
  return is_counted ? count_grid() : (run_grid(), "");
}

int run_and_report(void* module, const char* kernel, const EmuLaunch* request, bool is_counted) {
  Fault outcome{EMU_OK, ""};
  try {
    outcome.message = run(*static_cast<Module*>(module), kernel, *request, is_counted);
  } catch (const Fault& fault) {
    outcome = fault;
  } catch (const std::bad_alloc&) {
    outcome = {EMU_NOT_CHECKED, "The emulator ran out of memory, so the kernel was not checked."};
  }
  if (launch.passed_fault.result && !is_counted) outcome = launch.passed_fault;
  message = outcome.message;
  unchecked = launch.is_partly_watched ? "A launch touches so much memory that only a part could be watched, so it may have a race. Check a smaller size." : "";
  notes = "", stored_undefined = launch.stored_undefined;
  for (const auto& entry : launch.unset_reads) notes += entry.second;
  if (outcome.result == EMU_OK && use_visitor) visit_uses(use_visitor);
  forget_accesses(), remove_region(launch.grid_workspace), fflush(stdout);
  launch = {};
  return outcome.result;
}

}  // namespace

string place_of(const Instruction& i) {
  const Position& position = i.statement->position;
  const vector<string>& files = launch.module->ptx.files;
  const char* doubt = i.statement->is_placed ? "" : " or near it";
  return position.line && position.file < files.size() ? format("%s:%u%s", files[position.file].c_str(), position.line, doubt) : "an unknown line";
}

string thread_name(u32 thread) {
  return format("(%u, %u, %u)", thread % launch.block[0], thread / launch.block[0] % launch.block[1], thread / launch.block[0] / launch.block[1]);
}

string sentence(const Warp& warp, int lane, const string& predicate) {
  const u32* block = warp.block->index;
  return format("Thread %s of block (%u, %u, %u) ", thread_name(32 * warp.index + lane).c_str(), block[0], block[1], block[2]) + predicate;
}

void fail(const Warp& warp, int lane, int result, const string& predicate) { throw Fault{result, sentence(warp, lane, predicate)}; }

void fail_or_go_on(const Warp& warp, int lane, int result, const string& predicate) {
  if (!keeps_going) fail(warp, lane, result, predicate);
  if (!launch.passed_fault.result) launch.passed_fault = {result, sentence(warp, lane, predicate)};
}

void note_unset(const Warp& warp, int lane, const Instruction& i, const Region* region, u64 address) {
  string& note = launch.unset_reads[i.statement->position.line];
  if (!note.empty() || i.statement->has("param") || (region && region->name == "reserved shared memory")) return;
  const string what = !region ? "a local array's element" : region->element(address, i) + (region->space == Region::SHARED ? " in shared memory" : "");
  note = sentence(warp, lane, "reads " + what + " at " + place_of(i) + ", before anything has set it.\n");
}

void* emu_load(const char* ptx) {
  try {
    Module* module = new Module{parse(ptx)};
    for (const Variable& variable : module->ptx.variables) {
      const auto space = variable.space == Variable::CONSTANT ? Region::CONSTANT : variable.name[0] == '$' ? Region::READ_ONLY : Region::GLOBAL;
      const u64 bytes = variable.bytes ? variable.bytes : variable.initial.size() * variable.item_bytes;
      const u32 item_bytes = variable.item_bytes > 1 ? variable.item_bytes : 0;  // arrays are declared as bytes
      const bool is_shared = variable.space == Variable::SHARED;
      // A managed variable needs pages of its own, so that the host's accesses to it can be watched.
      module->variables.push_back(is_shared ? nullptr : allocate_region(space, name_in_source(variable.name), bytes, item_bytes, getpagesize()));
      if (!is_shared && !module->variables.back()) throw Fault{EMU_INVALID, variable.name + " does not fit in memory."};
    }
    for (size_t index = 0; index < module->variables.size(); ++index)
      if (Region* region = module->variables[index]) initialize(*module, module->ptx.variables[index], region->storage);
    return module;
  } catch (const Fault& fault) {
    message = fault.message;
    return nullptr;
  }
}

void emu_unload(void* handle) {
  const std::unique_ptr<Module> module(static_cast<Module*>(handle));
  for (const Region* region : module->variables)
    if (region) remove_region(region->address);
}

void emu_map(const char* name, uint64_t address, void* storage, size_t bytes, int item_bytes, int access) {
  const auto space = access == EMU_FREED ? Region::FREED : access == EMU_READ_ONLY ? Region::READ_ONLY : Region::GLOBAL;
  add_region(space, name, address, storage, bytes, item_bytes);
}

void emu_unmap(uint64_t address) { remove_region(address); }

void* emu_storage(uint64_t address, size_t bytes) {
  const Region* region = global_region(address);
  return region && region->space != Region::FREED && region->holds(address, bytes) ? region->storage + (address - region->address) : nullptr;
}

const char* emu_name(uint64_t address) {
  const Region* region = global_region(address);
  return region ? region->name.c_str() : "";
}

uint64_t emu_symbol(void* handle, const char* name, size_t* bytes) {
  const Module& module = *static_cast<Module*>(handle);
  for (size_t index = 0; index < module.variables.size(); ++index)
    if (const Region* region = module.variables[index]; region && module.ptx.variables[index].name == name)
      return *bytes = region->bytes, region->address;
  return 0;
}

int emu_kernel(void* handle, const char* name, EmuKernel* description) {
  Module& module = *static_cast<Module*>(handle);
  const Function* kernel = module.ptx.find(name);
  if (!kernel || !kernel->is_kernel) return 0;
  *description = {u32(kernel->sizes.size()), kernel->parameter_bytes, kernel->offsets.data(), kernel->sizes.data(),
                  program_of(module, *kernel).static_shared_bytes, kernel->max_threads, {kernel->cluster[0], kernel->cluster[1], kernel->cluster[2]}};
  return 1;
}

int emu_launch(void* module, const char* kernel, const EmuLaunch* request) { return run_and_report(module, kernel, request, false); }
int emu_count(void* module, const char* kernel, const EmuLaunch* request) { return run_and_report(module, kernel, request, true); }

void emu_keep_going() { keeps_going = true; }
const char* emu_message() { return message.c_str(); }
const char* emu_notes() { return notes.c_str(); }
const char* emu_unchecked() { return unchecked.c_str(); }
int emu_stored_undefined() { return stored_undefined; }
void emu_report_uses(UseVisitor visit) { use_visitor = visit; }
