// The emulated GPU: a decoded kernel, and the warps, blocks and clusters that run it.
#pragma once
#include <string.h>

#include <map>
#include <memory>

#include "emulator.h"
#include "numbers.h"
#include "ptx.h"
#include "races.h"

constexpr Lanes ALL_LANES = ~0u;
#define FOR_LANES(lane, lanes) \
  for (u32 rest_ = (lanes), lane; rest_ && (lane = __builtin_ctz(rest_), true); rest_ &= rest_ - 1)

// Generic addresses. A shared one has the block's rank in its cluster above bit 24.
constexpr u64 SHARED_WINDOW = 1ull << 56, LOCAL_WINDOW = 2ull << 56, PARAMETER_WINDOW = 3ull << 56;
constexpr u64 FUNCTION_WINDOW = 4ull << 56, HEAP_WINDOW = 5ull << 56;
constexpr u64 UNSET_LOCAL = 0xFEFEFEFEFEFEFEFE;  // in new registers and stacks: huge as a float, far as an index
constexpr u32 UNSET_DOUBLE = 0x7FF4A5A5;         // the upper word of an unset double. Its lower one is EMU_UNSET
inline bool is_local(u64 address) { return address - LOCAL_WINDOW + (1ull << 40) < 1ull << 41; }

// A register of any type, in all lanes. Bits beyond its type mean nothing.
struct alignas(64) Register { u64 lane[32]; };
enum Slot : u32 { ZERO, DROPPED, FRAME, FIRST_FREE_SLOT };

struct Operand {
  vector<u32> slots;  // numbers and special registers have slots too
  i64 offset = 0;     // of an address
  bool negated = false;
  u32 operator[](size_t index) const { return slots[index]; }
};

struct Warp;
struct Instruction;
using Handler = void (*)(Warp&, const Instruction&, Lanes);
using Scalar = u64 (*)(const Instruction&, u64 a, u64 b, u64 c, u64 e);

// How undefined values pass through an instruction; see undefined.h.
enum Flow : u8 { COMPUTES, PACKS, SELECTS, SHORT_CIRCUITS, BRANCHES, MEETS, STOPS };
struct Mark { Lanes lanes; u32 site; };  // where a register is undefined, and the instruction that made it so

struct Instruction {
  Handler run = nullptr;
  u32 guard = 0, d = 0, a = 0, b = 0, c = 0, e = 0;  // the first slot of each operand
  bool guard_negated = false;
  bool polls = false, is_ticket = false;  // see dataflow.h
  bool is_shared = false, flushes = false, saturates = false, relu = false;
  bool releases = false, is_block_scoped = false;
  Kind kind = READ;
  Rounding rounding = NEAREST;
  Type type, source;     // its first and last type
  int mode = 0, option = 0;  // the handler's own
  u32 site = 0, target = 0, accumulator = 0;
  u32 choice = 0;  // the predicate that keeps or drops a speculated load's value
  bool keeps_if = false, is_speculated = false;
  u8 unused_elements = 0;  // of a vector load, a bit for each
  Scalar scalar = nullptr;
  Handler wrapped = nullptr;  // what a checking or waiting handler runs in the end
  vector<Operand> operands;
  Flow flow = COMPUTES;
  vector<u32> results, sources, addresses;  // the slots of its registers
  vector<int> details;  // of a matrix instruction: m, n and k
  vector<Type> types;   // and all its types
  const Statement* statement = nullptr;
};

struct Region {
  enum Space { GLOBAL, SHARED, READ_ONLY, CONSTANT, PARAMETER, FREED } space;
  string name;
  u64 address, bytes;
  char* storage;
  u32 item_bytes;  // 0 where it is not known
  Shadow shadow;
  bool is_touched = false;  // by this launch

  bool holds(u64 start, u64 count) const { return start - address < bytes && start - address + count <= bytes; }
  string element(u64 at, const Instruction&) const;  // as in tile[3]
};

struct Routine { const Function* function; u32 entry, first_slot, slots; };

struct Site;

// A kernel with the functions that it calls.
struct Program {
  vector<Instruction> code;
  std::map<u64, Routine> routines;  // by address
  u32 slots = FIRST_FREE_SLOT;
  std::map<u64, u32> numbers, shared_addresses;  // the slot of each
  std::map<string, u32> specials;
  vector<u32> unset_slots;  // those that might be read before they are written
  vector<Region> shared;    // the last one is dynamic
  u32 static_shared_bytes = 0;
  std::shared_ptr<vector<Site>> sites;  // once it has been counted
};

struct Module {
  Ptx ptx;
  vector<Region*> variables;  // null for shared ones
  std::map<string, Program> programs;
  u64 address_of(const Term& term) const;
};

struct Call { const Instruction* from; const Routine* routine; u64 frame; vector<u64> saved; };
struct Copy { Region* region; u64 address; u32 bytes, group; };

struct Thread {
  vector<char> stack;
  vector<Call> calls;
  vector<Copy> copies;  // by cp.async, and not yet waited for
  u32 groups = 0, cluster_phase = 0;
  bool carry = false;
};

// Asynchronous operations that complete in order, in committed groups.
struct Groups {
  u32 latest = 0;
  vector<u32> committed;  // the epoch of each group's last operation
  u32 complete_but(size_t pending) const { return committed.size() > pending ? committed[committed.size() - pending - 1] : 0; }
};

struct Block;
struct Warp {
  Register* registers;
  Block* block;
  u32 index, next;  // `next` is the instruction that the active lanes run next
  Lanes alive, active, blocked, yielded, meeting, wrote_output;
  bool regroup, has_marks;
  vector<Mark> marks;  // by slot
  const Instruction *polled, *waits_at[32];
  u32 pc[32];  // of lanes that are not active
  Thread threads[32];
  View view;
  Groups bulk_stores, products;
  const Instruction* next_product;  // the wgmma at which it waits for the rest of its warpgroup
  vector<std::pair<const Instruction*, u32>> products_in_flight;

  u64* operator[](u32 slot) { return registers[slot].lane; }
  void send(Lanes lanes, u32 target) {
    FOR_LANES(lane, lanes) pc[lane] = target;
    active &= ~lanes, regroup = true;
  }
  void suspend(Lanes lanes, const Instruction& at) {
    FOR_LANES(lane, lanes) waits_at[lane] = &at;
    send(lanes, next), blocked |= lanes;
  }
};

struct Barrier {
  u32 arrived = 0, expected = 0, votes = 0, voters = 0;  // in threads; 0 are expected where all are
  Lanes partial[32] = {}, waiting[32] = {};
  const Instruction* first = nullptr;
  Knowledge released;
};

struct Mbarrier {
  int expected, pending;
  i64 bytes = 0;
  u64 phase = 0, agent = 0;
  Knowledge arriving, released;
};

struct Cluster;
struct Block {
  Cluster* cluster;
  u32 index[3], rank, alive_warps;
  u64 serial;
  vector<Warp> warps;
  std::unique_ptr<Register[]> registers;
  vector<char> storage;
  vector<Region> shared;
  Barrier barriers[16];
  std::map<u64, Mbarrier> mbarriers;
  u32 synced, proxy_fenced;  // the epochs of the last __syncthreads() and fence.proxy.async
  Knowledge knows, fenced;
};

struct Cluster {
  vector<Block> blocks;
  u32 index[3], phase, arrived, alive;  // the last two in threads
  Knowledge arriving, released;
};

struct Use { const char *name, *storage; size_t bytes; EmuUse kind; };

// The launch in progress.
struct Launch : EmuLaunch {
  Module* module;
  Program* program;
  const Function* kernel;
  Region parameter_region;
  u64 progress, clock, grid_workspace;  // `progress` counts all that could end another thread's wait
  bool polled_global, is_partly_watched, stored_undefined;
  bool is_counted;  // only one cluster runs, and races are not looked for
  u64 counted_cluster;
  bool needs_one_core;
  vector<Use> helpers_uses;  // of the clusters that ran on other cores
  std::map<u32, string> unset_reads;  // by line
  Fault passed_fault;                 // the first that it has gone past
  string warp_race;  // held back, because a race between warps would call for other advice
};
extern Launch launch;
inline u64 volume(const u32* sizes) { return u64(sizes[0]) * sizes[1] * sizes[2]; }
inline u64 cluster_count() { return volume(launch.grid) / volume(launch.cluster); }

// emulator.cpp
string place_of(const Instruction&);
string thread_name(u32 thread_in_block);
string sentence(const Warp&, int lane, const string& predicate);
[[noreturn]] void fail(const Warp&, int lane, int result, const string& predicate);
void fail_or_go_on(const Warp&, int lane, int result, const string& predicate);
void note_unset(const Warp&, int lane, const Instruction&, const Region*, u64 address);

// schedule.cpp
void run_grid();
void run_clusters(u64 first, u64 end);
void show_progress(u64 started, u64 count);
bool is_special(const string& name);
inline bool is_clock(const string& name) { return name.rfind("%clock", 0) == 0 || name.rfind("%globaltimer", 0) == 0; }

// cores.cpp
bool run_on_all_cores(u64 first, u64 count);  // if it returns false, it has changed nothing
void keep_to_one_core();                      // for what depends on the order of blocks

// link.cpp
Program link(Module&, const Function& kernel);
string name_in_source(const string& symbol);
void not_emulated(Warp&, const Instruction&, Lanes);
int which(const Statement&, std::initializer_list<const char*> modifiers);  // the first that it has, or -1

// Each sets `run` if the instruction is one of its own.
using Decoder = void(Instruction&, const Statement&, const string& name);
Decoder decode_integer, decode_float, decode_memory, decode_control, decode_barrier, decode_warp;
Decoder decode_asynchronous, decode_tensor_copy, decode_matrix, decode_warpgroup;

// regions.cpp
Region* add_region(Region::Space, const string& name, u64 address, void* storage, u64 bytes, u32 item_bytes);
Region* allocate_region(Region::Space, const string& name, u64 bytes, u32 item_bytes, u64 alignment = 16);
void remove_region(u64 address);
Region* global_region(u64 address);
Region* region_at(Warp&, u64 address);  // in any memory but the local one
using UseVisitor = void (*)(const char* name, const char* storage, size_t bytes, EmuUse);
void visit_uses(UseVisitor);
void forget_accesses();
Region& locate(Warp&, int lane, const Instruction&, u64 address, u64 bytes, u32 alignment, Kind);
// Checks an access in every way, and returns where its bytes are. An `epoch` makes it an asynchronous agent's.
char* touch(Warp&, int lane, const Instruction&, u64 address, u64 bytes, u32 alignment, Kind, u32 epoch = 0);
char* local_storage(Warp&, int lane, const Instruction&, u64 address, u64 bytes, Kind);
inline u64 shared_address(Warp& warp, int lane, const Operand& operand) {
  return SHARED_WINDOW + u32(warp[operand[0]][lane] + operand.offset);
}
inline u64 address_in(Warp& warp, int lane, const Operand& operand, bool is_shared) {
  return is_shared ? shared_address(warp, lane, operand) : warp[operand[0]][lane] + operand.offset;
}

// instructions/
Scalar atomic_operation(const Statement&, Type);
void check_whole_warp(Warp&, const Instruction&);
void leave(Warp&, Lanes);  // the lanes exit
void run_meetings(Warp&);
void when_converged(Warp&, const Instruction&, Lanes);  // runs `wrapped` once the whole warp is here
Mbarrier& mbarrier_at(Warp&, int lane, const Instruction&, u64 address);
u32 bytes_to_read(Warp&, const Instruction& copy, int lane);  // of a cp.async, which fills the rest with zeros
void complete_bytes(Warp&, int lane, Mbarrier&, u32 bytes, u32 epoch);
u32 start_bulk_store(Warp&);  // returns its epoch
void land(Warp&, int lane, const Instruction&, u64 address, const char* values, u32 bytes, u32 epoch);
inline u64 in_block(u64 shared, u64 rank) { return (shared & ~0xff000000ull) | rank << 24; }
void guard_accumulators(Program&, const Function&, u32 entry);
inline u64 swizzled(u64 address, u32 span) { return span ? address ^ (address >> 3 & (span - 16)) : address; }

// Arithmetic: `scalar` serves rare instructions, and LANEWISE makes a loop that the compiler vectorizes.
void run_scalar(Warp&, const Instruction&, Lanes);
void keep_lanes(u64* to, const u64* from, Lanes);

template <class T, class Formula>
inline void lanewise(Warp& warp, const Instruction& i, Lanes lanes, Formula formula) {
  Register spare;
  const u64 *a = warp[i.a], *b = warp[i.b], *c = warp[i.c];
  u64* d = lanes == warp.alive ? warp[i.d] : spare.lane;
#pragma GCC ivdep
  for (int lane = 0; lane < 32; ++lane) d[lane] = bits_of(formula(as<T>(a[lane]), as<T>(b[lane]), as<T>(c[lane])));
  if (d == spare.lane) keep_lanes(warp[i.d], d, lanes);
}
#define HANDLER [](Warp& warp, const Instruction& i, Lanes lanes)
#define LANEWISE(T, ...) +HANDLER { lanewise<T>(warp, i, lanes, [](T a, T b, T c) { return __VA_ARGS__; }); }
#define SCALAR(...) +[](const Instruction& i, u64 a, u64 b, u64 c, u64 e) -> u64 { return __VA_ARGS__; }
