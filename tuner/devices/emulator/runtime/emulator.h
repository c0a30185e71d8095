// The emulator's interface, for Python and for the stand-in CUDA runtime. One thread may use it at a time.
#pragma once
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)
extern "C" {

enum EmuResult { EMU_OK, EMU_CRASH, EMU_WRONG, EMU_NOT_CHECKED, EMU_INVALID, EMU_ASSERT };
enum EmuAccess { EMU_WRITABLE, EMU_READ_ONLY, EMU_FREED };
// A signal is a volatile or release store, such as that of a flag.
enum EmuUse { EMU_READS, EMU_WRITES, EMU_UPDATES, EMU_SIGNALS };

// Fill new memory with the first word. A kernel stores the second in place of whatever it computes from it.
constexpr uint32_t EMU_UNSET = 0x7FA5A5A5, EMU_UNDEFINED = 0x7FF57FF5;

struct EmuLaunch {
  uint32_t grid[3], block[3];
  uint32_t cluster[3];  // zeros for the kernel's own __cluster_dims__
  uint32_t shared_bytes, cooperative, multiprocessors;
  uint32_t item_bytes;     // of __shared__ and __device__ arrays, for messages; 0 for the access's type
  const void* parameters;  // laid out as EmuKernel says
};

struct EmuKernel {
  uint32_t parameter_count, parameter_bytes;
  const uint32_t *offsets, *sizes;  // of each parameter
  uint32_t shared_bytes, max_threads;  // static shared memory; __launch_bounds__, or 1024
  uint32_t cluster[3];                 // __cluster_dims__, or ones
};

// What a kernel gets for a CUtensorMap. Axes go from the innermost outwards.
constexpr uint32_t EMU_TENSOR_MAP = 0x50414D54;
struct EmuTensorMap {
  uint64_t address, strides[5];  // in bytes
  uint32_t mark, sizes[5];       // the mark is EMU_TENSOR_MAP
  int16_t box[5], steps[5], lower[5], upper[5];
  uint8_t rank, swizzle, is_im2col, rounds_to_tf32;
  char type[8];  // as in PTX: f32
};

// Null if the PTX cannot be read. Each module has its own variables. Compile with line information.
void* emu_load(const char* ptx);
void emu_unload(void* module);

// Kernels see `storage` at `address`, which may be the same or one that the host cannot touch.
// Mapping an address again replaces it. With 0 `item_bytes`, messages count in the access's type.
// Leave gaps, so that an overrun lands on nothing.
void emu_map(const char* name, uint64_t address, void* storage, size_t bytes, int item_bytes, int access);
void emu_unmap(uint64_t address);
// Where `bytes` at a kernel's `address` are stored, be they mapped, a variable or from a kernel's malloc; or null.
void* emu_storage(uint64_t address, size_t bytes);
const char* emu_name(uint64_t address);

// Names are those in the PTX. Both return 0 if there is no such name.
uint64_t emu_symbol(void* module, const char* name, size_t* bytes);
int emu_kernel(void* module, const char* name, EmuKernel* description);

// Runs the whole grid, and returns an EmuResult. The kernel's printf goes to stdout.
int emu_launch(void* module, const char* kernel, const EmuLaunch* launch);
// Runs a few blocks of the grid, with their addresses checked. If all is well, emu_message() has their counts as JSON.
int emu_count(void* module, const char* kernel, const EmuLaunch* launch);
// Why the last load or launch failed, with places as file:line.
const char* emu_message();
// What the last launch did that is suspect but may be harmless, such as reading unset memory. One a line.
const char* emu_notes();
// Why the last launch was not checked in full, or nothing.
const char* emu_unchecked();
// Whether the last launch stored EMU_UNDEFINED in global memory.
int emu_stored_undefined();
// From now on, each launch ends by calling this for every run of bytes that it touched. Null turns that off.
void emu_report_uses(void (*visit)(const char* name, const char* storage, size_t bytes, EmuUse use));
// From now on, a launch goes on past a race or a stray access, and reports the first of them when it ends.
void emu_keep_going();
// A long launch runs on all cores, in forked processes, if `may` says so. No array may then lie in a shared mapping.
void emu_use_all_cores(bool (*may)());
// From now on, a launch calls this whenever it starts a cluster.
void emu_report_progress(void (*watch)(uint64_t started, uint64_t clusters));
}
#pragma GCC visibility pop
