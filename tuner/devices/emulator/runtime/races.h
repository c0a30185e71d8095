// Finds data races by the happens-before order of CUDA's memory model, whatever order the threads ran in.
//
// An agent is a warp, or a unit that works asynchronously. Its life is cut into epochs at each synchronization.
// Each piece of memory remembers its last write and three other accesses, by epoch and lane.
#pragma once
#include "ptx.h"

using Lanes = u32;  // a bit for each

// Strong accesses (atomic, volatile, relaxed) do not race with each other.
enum Kind : u8 { READ, STRONG_READ, WRITE, STRONG_WRITE, ATOMIC };

// An agent's number is its block's serial number times AGENTS, plus its warp's index or one of these.
enum Agent : u64 { BULK_STORES = 32, PRODUCTS = 64, COPIES = 96, MBARRIERS = 128, WHOLE_BLOCK = 1023, AGENTS };

struct Access { u64 epoch : 32, site : 22, lane : 5, kind : 3, several_lanes : 1, is_repeated : 1; };
// `others` are the first access that nothing has overtaken, the latest, and one that another kind has replaced.
struct Cell { Access write, others[3]; };

// A page's cells are as wide as the narrowest access to it so far.
struct Page { vector<Cell> cells; u32 shift = 4; };
using Shadow = vector<Page>;
constexpr u32 PAGE_BYTES = 1024;

// The accesses that are known to be over: those of each agent's lanes before an epoch.
struct Knowledge {
  struct Entry { u64 agent; u32 epoch; Lanes lanes; };
  vector<Entry> entries;  // sorted by agent
  u32 floor = 0;          // and everybody's before this epoch

  bool is_empty() const { return entries.empty() && !floor; }
  bool covers(u64 agent, u32 epoch, int lane) const;
  void add(u64 agent, u32 epoch, Lanes lanes = ~0u);
  void join(const Knowledge& other);
};

// What a warp knows.
struct View {
  u64 agent;
  u32 epoch, synced;  // `synced` is the last __syncwarp() of all its lanes
  u32 converged[32];  // each lane's last shuffle or vote
  vector<u32> met;    // for each pair of lanes, their last __syncwarp() with a partial mask
  Knowledge knows, fenced, fenced_in_block;
};

struct Warp;
struct Block;
struct Region;
struct Instruction;

void reset_races();
u32 new_epoch(u64 agent);
u64 agent_of(const Block&, u64 index);

// `value` is what a store is about to write, since storing what is already there harms nobody.
void record(Warp&, int lane, const Instruction&, Region&, u64 address, u64 bytes, Kind, u32 epoch = 0,
            const void* value = nullptr);
void record_reads(Warp&, Lanes, const Instruction&, Region&, const u64* offsets, u32 bytes);
// An asynchronous write has landed, and now counts as made in `epoch`.
void restamp(Region&, u64 address, u64 bytes, u32 epoch, int lane);

void sync_lanes(Warp&, Lanes);
void converge_lanes(Warp&, Lanes);
void sync_block(Block&);
void release(Warp&, Lanes, Knowledge& into);
void fence(Warp&, Lanes, bool is_block_scoped);
// A strong write passes on what its thread has fenced, and a strong read of the same place learns it.
// A store replaces what others have passed on, and an atomic adds to it.
void publish(Warp&, const void* storage, Kind);
void acquire(Warp&, const void* storage);
