// Runs a grid. A warp runs until it must wait, and a cluster starts when the one before it has finished,
// or is waiting for global memory to change.
#include <chrono>
#include <list>

#include "counting.h"
#include "undefined.h"

namespace {

constexpr int PATIENCE = 200;  // rounds in which nothing happens, before a wait is examined
constexpr double SAMPLE_S = 0.01, WORTH_SPREADING_S = 0.25;
void (*watch_progress)(uint64_t, uint64_t);

u32 along(int axis, u64 flat, const u32* sizes) {
  return (axis == 0 ? flat : axis == 1 ? flat / sizes[0] : flat / sizes[0] / sizes[1]) % sizes[axis];
}

struct Special { const char* name; u64 (*value)(const Warp&, u32 lane, int axis); };
#define SPECIAL(name, ...) {name, [](const Warp& warp, u32 lane, int axis) -> u64 { return __VA_ARGS__; }}
const Special SPECIALS[] = {
    SPECIAL("%tid", along(axis, 32 * warp.index + lane, launch.block)),
    SPECIAL("%ntid", launch.block[axis]),
    SPECIAL("%ctaid", warp.block->index[axis]),
    SPECIAL("%nctaid", launch.grid[axis]),
    SPECIAL("%laneid", lane),
    SPECIAL("%warpid", warp.index),
    SPECIAL("%nwarpid", 64),
    SPECIAL("WARP_SZ", 32),
    SPECIAL("%smid", warp.block->serial % launch.multiprocessors),
    SPECIAL("%nsmid", launch.multiprocessors),
    SPECIAL("%gridid", 1),
    SPECIAL("%lanemask_eq", 1u << lane),
    SPECIAL("%lanemask_lt", (1u << lane) - 1),
    SPECIAL("%lanemask_le", (2u << lane) - 1),
    SPECIAL("%lanemask_gt", ~((2u << lane) - 1)),
    SPECIAL("%lanemask_ge", ~((1u << lane) - 1)),
    SPECIAL("%clusterid", warp.block->cluster->index[axis]),
    SPECIAL("%nclusterid", launch.grid[axis] / launch.cluster[axis]),
    SPECIAL("%cluster_ctaid", along(axis, warp.block->rank, launch.cluster)),
    SPECIAL("%cluster_nctaid", launch.cluster[axis]),
    SPECIAL("%cluster_ctarank", warp.block->rank),
    SPECIAL("%cluster_nctarank", volume(launch.cluster)),
    SPECIAL("%is_explicit_cluster", volume(launch.cluster) > 1),
    SPECIAL("%dynamic_smem_size", launch.shared_bytes),
    SPECIAL("%total_smem_size", launch.shared_bytes + launch.program->static_shared_bytes),
    SPECIAL("%envreg1", launch.grid_workspace >> 32),
    SPECIAL("%envreg2", u32(launch.grid_workspace)),
    SPECIAL("%reserved_smem_offset_begin", warp.block->rank << 24),
    SPECIAL("%reserved_smem_offset_end", warp.block->rank << 24 | 1024),
    SPECIAL("%reserved_smem_offset_cap", warp.block->rank << 24 | 1024),
    SPECIAL("%reserved_smem_offset_0", warp.block->rank << 24),
    SPECIAL("%reserved_smem_offset_1", warp.block->rank << 24 | 64),
};

const Special* find_special(const string& name) {
  for (const Special& special : SPECIALS)
    if (!name.compare(0, name.find('.'), special.name)) return &special;
  return nullptr;
}

void fill(u64* lanes, u64 value) {
  for (int lane = 0; lane < 32; ++lane) lanes[lane] = value;
}

// What stays the same from one block to the next that takes its place.
void build_block(Block& block) {
  const Program& program = *launch.program;
  block.warps.resize((volume(launch.block) + 31) / 32);
  block.registers.reset(new Register[block.warps.size() * program.slots]);
  block.shared = program.shared, block.shared.back().bytes = launch.shared_bytes;
  block.storage.resize(program.static_shared_bytes + launch.shared_bytes + 1024 + 4 * block.shared.size());
  char* storage = block.storage.data();
  for (Region& region : block.shared)
    region.address += SHARED_WINDOW + (block.rank << 24), region.storage = storage, storage += (region.bytes + 3) / 4 * 4;
  for (u32 index = 0; index < block.warps.size(); ++index) {
    Warp& warp = block.warps[index];
    warp.block = &block, warp.index = index, warp.registers = &block.registers[index * program.slots];
    fill(warp[ZERO], 0);
    for (const auto& [number, slot] : program.numbers) fill(warp[slot], number);
    for (const auto& [address, slot] : program.shared_addresses) fill(warp[slot], address + (block.rank << 24));
  }
}

void start_warp(Warp& warp) {
  const u32 threads = volume(launch.block) - 32 * warp.index;
  warp.alive = threads < 32 ? (1u << threads) - 1 : ALL_LANES;
  warp.blocked = warp.yielded = warp.meeting = warp.wrote_output = 0, warp.polled = nullptr, warp.has_marks = false;
  warp.view = {agent_of(*warp.block, warp.index), new_epoch(agent_of(*warp.block, warp.index))};
  warp.bulk_stores = warp.products = {}, warp.products_in_flight.clear(), warp.next_product = nullptr;
  memset(warp.pc, 0, sizeof warp.pc), fill(warp[FRAME], LOCAL_WINDOW);
  for (Thread& thread : warp.threads) {
    thread.stack.assign(launch.kernel->frame_bytes, char(UNSET_LOCAL));
    thread.calls.clear(), thread.copies.clear(), thread.groups = thread.cluster_phase = 0;
  }
  for (const u32 slot : launch.program->unset_slots) fill(warp[slot], UNSET_LOCAL);
}

void start_cluster(Cluster& cluster, u64 number) {
  const u32 size = volume(launch.cluster);
  const u32 clusters[3] = {launch.grid[0] / launch.cluster[0], launch.grid[1] / launch.cluster[1], launch.grid[2] / launch.cluster[2]};
  cluster.blocks.resize(size), cluster.arriving = cluster.released = {};
  cluster.phase = cluster.arrived = 0, cluster.alive = size * volume(launch.block);
  for (int axis = 0; axis < 3; ++axis) cluster.index[axis] = along(axis, number, clusters);
  for (u32 rank = 0; rank < size; ++rank) {
    Block& block = cluster.blocks[rank];
    block.cluster = &cluster, block.rank = rank, block.serial = 1 + number * size + rank;
    if (block.warps.empty()) build_block(block);
    for (int axis = 0; axis < 3; ++axis)
      block.index[axis] = cluster.index[axis] * launch.cluster[axis] + along(axis, rank, launch.cluster);
    block.alive_warps = block.warps.size(), block.synced = block.proxy_fenced = 0;
    block.knows = block.fenced = {}, block.mbarriers.clear();
    for (Barrier& barrier : block.barriers) barrier = {};
    for (size_t at = 0; at + 4 <= block.storage.size(); at += 4) memcpy(&block.storage[at], &UNSET_HALVES, 4);
    for (Region& region : block.shared)
      for (Page& page : region.shadow) page.cells.assign(page.cells.size(), {});
    for (Warp& warp : block.warps) start_warp(warp);
    for (const auto& [name, slot] : launch.program->specials) {
      const Special* special = find_special(name);
      for (Warp& warp : block.warps)
        for (u32 lane = 0; lane < 32; ++lane) warp[slot][lane] = special->value(warp, lane, name.back() - 'x');
    }
  }
}

Lanes lanes_where(const u64* predicate) {
  Lanes lanes = 0;
  for (u32 lane = 0; lane < 32; ++lane) lanes |= (u32(predicate[lane]) & 1) << lane;
  return lanes;
}

// The lanes that are deepest in calls and earliest in the code go first, so that the warp converges again.
// Returns where they would catch up with others.
u32 choose_lanes(Warp& warp, Lanes ready) {
  u64 first = -1, second = -1;
  FOR_LANES(lane, ready) {
    const u64 key = u64(~u32(warp.threads[lane].calls.size())) << 32 | warp.pc[lane];
    if (key < first) second = first, first = key, warp.active = 0;
    if (key == first) warp.active |= 1u << lane;
    else if (key < second) second = key;
  }
  warp.next = first;
  return second >> 32 == first >> 32 ? second : -1;
}

void run_warp(Warp& warp) {
  const Instruction* code = launch.program->code.data();
  warp.yielded = 0;
  while (const Lanes ready = warp.alive & ~warp.blocked & ~warp.yielded) {
    const u32 others = choose_lanes(warp, ready);
    for (warp.regroup = false; !warp.regroup && warp.next < others;) {
      const Instruction& i = code[warp.next++];
      Lanes lanes = warp.active;
      if (i.guard) lanes &= lanes_where(warp[i.guard]) ^ -Lanes(i.guard_negated);
      if (launch.is_counted) run_counted(warp, i, lanes);
      else if (warp.has_marks) run_marked(warp, i, lanes);
      else if (lanes) i.run(warp, i, lanes);
    }
    FOR_LANES(lane, warp.active) warp.pc[lane] = warp.next;
    if (warp.meeting) run_meetings(warp);
  }
}

template <class Visit> void for_warps(std::list<Cluster>& clusters, Visit visit) {
  for (Cluster& cluster : clusters)
    for (Block& block : cluster.blocks)
      for (Warp& warp : block.warps)
        if (warp.alive) visit(warp);
}

u64 hash_of_waiting(std::list<Cluster>& clusters) {
  u64 hash = 0;
  for_warps(clusters, [&](Warp& warp) {
    FOR_LANES(lane, warp.yielded)
      for (const u32 slot : launch.program->unset_slots) hash = (hash ^ u32(warp[slot][lane])) * 0x100000001b3 + warp.pc[lane];
  });
  return hash;
}

// Names the wait that is likeliest to be the cause: the others wait at a barrier for that thread.
[[noreturn]] void report_deadlock(std::list<Cluster>& clusters) {
  const auto instruction = [](const Warp& warp, int lane) -> const Instruction& { return *warp.waits_at[lane]; };
  string waits;
  const Warp* first = nullptr;
  for_warps(clusters, [&](Warp& warp) {
    FOR_LANES(lane, warp.yielded) {
      const string place = place_of(instruction(warp, lane));
      if (!first) first = &warp, waits = place;
      else if (waits.find(place) == string::npos) waits += ", as others do at " + place;
    }
  });
  if (first) {
    const int lane = __builtin_ctz(first->yielded);
    const bool on_mbarrier = instruction(*first, lane).statement->name() == "mbarrier";
    if (launch.is_counted && launch.polled_global) fail(*first, lane, EMU_NOT_CHECKED, "waits at " + waits + " for another block, and blocks are counted one at a time.");
    fail(*first, lane, EMU_WRONG, "waits for ever at " + waits + ". That is a deadlock: " +
         (on_mbarrier ? "check the mbarrier's count of arrivals, its expect_tx bytes and the parity."
                      : "no thread that can run will change what it waits for."));
  }
  for_warps(clusters, [&](Warp& warp) {
    FOR_LANES(lane, warp.meeting)
      fail(warp, lane, EMU_WRONG, "waits at " + place_of(instruction(warp, lane)) + " for lanes of its warp that never come.");
    if (!first) first = &warp;
  });
  const int lane = __builtin_ctz(first->blocked);
  fail(*first, lane, EMU_WRONG, "waits at " + place_of(instruction(*first, lane)) + " for threads that never come. That is a deadlock.");
}

}  // namespace

void emu_report_progress(void (*watch)(uint64_t, uint64_t)) { watch_progress = watch; }

bool is_special(const string& name) { return find_special(name); }

void show_progress(u64 started, u64 count) {
  if (watch_progress && !launch.is_counted) watch_progress(started, count);
}

void run_grid() {
  if (launch.is_counted) run_clusters(launch.counted_cluster, launch.counted_cluster + 1);
  else run_clusters(0, cluster_count());
}

void run_clusters(u64 started, u64 count) {
  const bool is_whole = count - started == cluster_count();
  const u32 blocks_per_multiprocessor = volume(launch.block) < 64 ? 32 : 2048 / volume(launch.block);
  const u64 most_running = launch.cooperative ? count : 1 + (launch.multiprocessors * blocks_per_multiprocessor - 1) / volume(launch.cluster);
  std::list<Cluster> running, spare;
  u64 idle_rounds = 0, last_hash = 0;
  const auto start_next = [&] {
    if (spare.empty()) spare.emplace_back();
    running.splice(running.end(), spare, spare.begin());
    start_cluster(running.back(), started++);
    if (is_whole) show_progress(started, count);
  };
  const auto start = std::chrono::steady_clock::now();
  bool may_spread = is_whole;
  const auto spreads_the_rest = [&] {
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (!started || seconds < SAMPLE_S || seconds / started * (count - started) < WORTH_SPREADING_S) return false;
    return may_spread = false, run_on_all_cores(started, count);
  };
  for (u64 round = 1; started < count || !running.empty(); ++round) {
    if (running.empty() && may_spread && spreads_the_rest()) return;
    if (running.empty()) start_next();
    const u64 progress = launch.progress;
    bool is_polling = launch.polled_global = false, only_mbarriers = true;
    for_warps(running, [&](Warp& warp) {
      run_warp(warp);
      is_polling |= warp.yielded;
      FOR_LANES(lane, warp.yielded) only_mbarriers &= warp.waits_at[lane]->statement->opcode[0] == 'm';
    });
    for (auto cluster = running.begin(); cluster != running.end();)
      if (const auto finished = cluster++; !finished->alive) {
        if (!launch.warp_race.empty()) throw Fault{EMU_WRONG, launch.warp_race};
        spare.splice(spare.end(), running, finished);
      }
    idle_rounds = progress == launch.progress ? idle_rounds + 1 : 0;
    if (launch.polled_global && (idle_rounds || round % 64 == 0) && started < count && running.size() < most_running) {
      start_next(), idle_rounds = 0;
    } else if (idle_rounds && !is_polling) {
      report_deadlock(running);
    } else if (idle_rounds >= PATIENCE && idle_rounds % PATIENCE < 2) {
      const u64 hash = hash_of_waiting(running);  // a loop whose registers stay the same will never end
      if (only_mbarriers || hash == last_hash) report_deadlock(running);
      last_hash = hash;
    }
  }
}
