#include "machine.h"

namespace {

constexpr size_t MOST_ENTRIES = 1024;   // beyond this, the older half counts as known to all
constexpr size_t MOST_CELLS = 3 << 24;  // 1.5 GiB

vector<u64> agents;  // by epoch
size_t cell_count;

struct Published { Knowledge to_all, to_block; u64 block; };
std::map<const void*, Published> published;

bool writes(int kind) { return kind >= WRITE; }
bool is_strong(int kind) { return kind != READ && kind != WRITE; }
bool is_from(const Block& block, Access access) { return agents[access.epoch] / AGENTS == block.serial; }

bool is_known(const Warp& warp, int lane, Access earlier) {
  const View& view = warp.view;
  const u64 agent = agents[earlier.epoch];
  if (agent == view.agent) {
    if (earlier.epoch < view.synced || (earlier.lane == lane && !earlier.several_lanes)) return true;
    if (!view.met.empty() && earlier.epoch < view.met[32 * lane + earlier.lane]) return true;
    // A shuffle orders no memory, but a value that was read before it has arrived.
    if (!writes(earlier.kind) && earlier.epoch < view.converged[lane] && earlier.epoch < view.converged[earlier.lane]) return true;
  } else if (agent % AGENTS < 32 && agent / AGENTS == warp.block->serial && earlier.epoch < warp.block->synced) return true;
  return view.knows.covers(agent, earlier.epoch, earlier.lane) || warp.block->knows.covers(agent, earlier.epoch, earlier.lane);
}

inline bool is_ordered(const Warp& warp, int lane, Access earlier) {
  if (earlier.epoch == warp.view.epoch) return earlier.lane == lane && !earlier.several_lanes;
  return !earlier.epoch || is_known(warp, lane, earlier);
}

struct Attempt { Warp& warp; int lane; const Instruction& instruction; Region& region; u64 address; Kind kind; };

const char* missing_wait(u64 index) {
  if (index >= MBARRIERS) return "wait on the copy's mbarrier first, for the right phase and with the right expect_tx";
  if (index >= COPIES) return "cp.async.wait_group is missing, or leaves too many groups pending";
  if (index >= PRODUCTS) return "wgmma.wait_group is missing before the memory is given back";
  return "cp.async.bulk.wait_group is missing, or a barrier after it";
}

void report(const Attempt& mine, Access other) {
  if (launch.passed_fault.result) return;
  static const char* const VERBS[] = {"reads", "reads", "writes", "writes", "updates"};
  const Instruction& theirs = launch.program->code[other.site];
  const u64 index = agents[other.epoch] % AGENTS;
  const bool same_block = is_from(*mine.warp.block, other), same_warp = agents[other.epoch] == mine.warp.view.agent;
  const auto is_peek = [](const Instruction& i, int other_kind) { return other_kind == ATOMIC && i.statement->has("volatile"); };
  const bool both_strong = (is_strong(mine.kind) && is_strong(other.kind)) || is_peek(mine.instruction, other.kind) || is_peek(theirs, mine.kind);
  if (both_strong && (same_block || !(mine.instruction.is_block_scoped || theirs.is_block_scoped))) return;
  if (same_warp && !launch.warp_race.empty()) return;
  const string what = format("%s %s at %s", VERBS[mine.kind], mine.region.element(mine.address, mine.instruction).c_str(), place_of(mine.instruction).c_str());
  if (index >= 32)
    fail(mine.warp, mine.lane, EMU_WRONG,
         format("%s, while the asynchronous operation at %s may still be %s it. That is a race: %s.", what.c_str(),
                place_of(theirs).c_str(), writes(other.kind) ? "writing" : "reading", missing_wait(index)));
  const bool same_place = theirs.statement->position == mine.instruction.statement->position;
  const char* advice = both_strong ? "an atomic of block scope does not hold against other blocks"
      : same_place && mine.kind == WRITE && other.kind == WRITE ? "give each element to one thread, or use atomicAdd"
      : !same_block && mine.region.space == Region::SHARED ? "a barrier for the cluster is missing between them"
      : !same_block ? "blocks run in any order. Use atomicAdd, another launch, or __threadfence() before a flag"
      : same_warp && !(same_place && mine.kind == WRITE) ? "a warp's lanes need not run in step, so __syncwarp() is missing between them"
      : same_warp ? "__syncwarp() is missing between them, or atomicAdd if they share the element"
      : same_place ? "__syncthreads() is missing between them, or atomicAdd if they share the element"
      : !mine.warp.block->mbarriers.empty() ? "a barrier, or a wait on an mbarrier, is missing between them"
      : "a barrier, __syncthreads(), is missing between them";
  const string who = same_warp && other.lane == mine.lane ? "another thread" : "thread " + thread_name(32 * index + other.lane);
  const string race = format("%s, and %s of %s block %s it at %s. That is a race: %s.", what.c_str(), who.c_str(),
                             same_block ? "the same" : "another", VERBS[other.kind], place_of(theirs).c_str(), advice);
  if (!same_warp) return fail_or_go_on(mine.warp, mine.lane, EMU_WRONG, race);
  launch.warp_race = sentence(mine.warp, mine.lane, race);
}

void check_proxy_fence(const Attempt& mine, Access write) {
  if (agents[write.epoch] % AGENTS >= 32 || write.epoch < mine.warp.block->proxy_fenced) return;
  const Instruction& theirs = launch.program->code[write.site];
  if (is_from(*mine.warp.block, write) && theirs.statement->opcode[0] != 'c')  // cp.async is seen without one
    fail(mine.warp, mine.lane, EMU_WRONG,
         format("reads %s asynchronously at %s, and may miss what was written at %s: fence.proxy.async is missing after that.",
                mine.region.element(mine.address, mine.instruction).c_str(), place_of(mine.instruction).c_str(), place_of(theirs).c_str()));
}

inline void remember(const Warp& warp, Cell& cell, Access mine) {
  for (Access& other : cell.others)
    if (other.epoch == mine.epoch && other.kind == mine.kind) {
      other.several_lanes |= other.lane != mine.lane;
      return;
    }
  const Access first = cell.others[0];
  const bool is_overtaken = !first.epoch || ((first.kind == mine.kind || first.epoch < warp.block->synced) && is_ordered(warp, mine.lane, first));
  Access& replaced = cell.others[!is_overtaken];
  if (replaced.epoch && replaced.kind != mine.kind) cell.others[2] = replaced;
  replaced = mine;
}

inline void check(const Attempt& attempt, Cell& cell, Access mine, bool changes) {
  const Warp& warp = attempt.warp;
  const Access write = cell.write;
  const bool after_write = is_ordered(warp, attempt.lane, write);
  if (!after_write) {
    const bool wrote_the_same = write.is_repeated && agents[write.epoch] == warp.view.agent;
    if (writes(mine.kind) ? changes || (agents[write.epoch] % AGENTS >= 32 && mine.epoch == warp.view.epoch) : !wrote_the_same) report(attempt, write);
  }
  for (const Access other : cell.others)
    if ((writes(other.kind) || (changes && writes(mine.kind))) && !is_ordered(warp, attempt.lane, other)) report(attempt, other);
  if (mine.kind == WRITE || mine.kind == STRONG_WRITE) {
    cell.write = mine, cell.write.is_repeated = !after_write;
    if (changes && mine.kind == WRITE) cell.others[0] = cell.others[1] = cell.others[2] = {};
    else if (mine.kind == STRONG_WRITE && write.kind == WRITE && after_write) cell.others[2] = write;
    return;
  }
  if (attempt.region.space == Region::SHARED) {
    if (!write.epoch && !cell.others[0].epoch)
      note_unset(warp, attempt.lane, attempt.instruction, &attempt.region, attempt.address);
    else if (mine.epoch != warp.view.epoch && write.epoch) check_proxy_fence(attempt, write);
  }
  if (attempt.instruction.is_ticket)  // it has seen the atomics before it, so what follows it follows them
    for (Access& other : cell.others)
      if (other.kind == ATOMIC) other = {};
  remember(warp, cell, mine);
}

void refine(Page& page, u32 shift) {
  vector<Cell> finer(PAGE_BYTES >> shift);
  if (!page.cells.empty())
    for (size_t index = 0; index < finer.size(); ++index) finer[index] = page.cells[index >> (page.shift - shift)];
  cell_count += finer.size() - page.cells.size();
  page.cells.swap(finer), page.shift = shift;
}

// Calls `visit(cell, offset)` for the cells that make up exactly these bytes.
template <class Visit> inline void for_cells(Region& region, u64 address, u64 bytes, Visit visit) {
  if (region.shadow.empty()) region.shadow.resize(region.bytes / PAGE_BYTES + 1);
  const u64 start = address - region.address;
  const u32 shift = __builtin_ctzll(start | bytes | 16);
  for (u64 offset = start; offset < start + bytes;) {
    Page& page = region.shadow[offset / PAGE_BYTES];
    if (page.cells.empty() || page.shift > shift) {
      if (cell_count > MOST_CELLS && region.space == Region::GLOBAL) {
        launch.is_partly_watched = true;
        return;
      }
      refine(page, shift);
    }
    visit(page.cells[offset % PAGE_BYTES >> page.shift], offset);
    offset += 1 << page.shift;
  }
}

void tick(Warp& warp) { warp.view.epoch = new_epoch(warp.view.agent); }

}  // namespace

void reset_races() { agents.assign(1, 0), published.clear(), cell_count = 0; }
u32 new_epoch(u64 agent) { return agents.push_back(agent), agents.size() - 1; }
u64 agent_of(const Block& block, u64 index) { return block.serial * AGENTS + index; }

void record(Warp& warp, int lane, const Instruction& i, Region& region, u64 address, u64 bytes, Kind kind, u32 epoch, const void* value) {
  if (launch.is_counted) return;
  if (is_strong(kind) && region.space != Region::SHARED) keep_to_one_core();
  const Access mine = {epoch ? epoch : warp.view.epoch, i.site, u64(lane), kind, false, false};
  const bool changes = !value || memcmp(value, region.storage + (address - region.address), bytes);
  for_cells(region, address, bytes, [&](Cell& cell, u64 offset) {
    check({warp, lane, i, region, region.address + offset, kind}, cell, mine, changes);
  });
}

// The same as `record` for each lane, but quick where the last write is behind a barrier, or there is none.
void record_reads(Warp& warp, Lanes lanes, const Instruction& i, Region& region, const u64* offsets, u32 bytes) {
  if (launch.is_counted) return;
  const u32 epoch = warp.view.epoch, synced = warp.block->synced;
  const u64 first_warp = agent_of(*warp.block, 0), *agent_at = agents.data();
  const auto is_behind_barrier = [=](Access access) { return access.epoch < synced && agent_at[access.epoch] - first_warp < 32; };
  const bool may_be_unwritten = region.space != Region::SHARED;
  if (region.shadow.empty()) region.shadow.resize(region.bytes / PAGE_BYTES + 1);
  Page* pages = region.shadow.data();
  FOR_LANES(lane, lanes) {
    const Access mine = {epoch, i.site, lane, READ, false, false};
    const auto passes = [&](Cell& cell) {
      Access &first = cell.others[0], &latest = cell.others[1];
      if (cell.write.epoch ? !is_behind_barrier(cell.write) : !may_be_unwritten) return false;
      if ((first.kind | latest.kind | cell.others[2].kind) != READ) return false;
      if (first.epoch == epoch) first.several_lanes |= first.lane != lane;
      else if (latest.epoch == epoch) latest.several_lanes |= latest.lane != lane;
      else if (!first.epoch || is_behind_barrier(first) || is_known(warp, lane, first)) first = mine;
      else latest = mine;
      return true;
    };
    const u64 offset = offsets[lane];
    Page& page = pages[offset / PAGE_BYTES];
    const u32 count = page.cells.empty() || offset & (bytes - 1) ? 0 : bytes >> page.shift;
    u32 passed = 0;
    while (passed < count && passes(page.cells[(offset % PAGE_BYTES >> page.shift) + passed])) ++passed;
    if (!count || passed < count) record(warp, lane, i, region, region.address + offset, bytes, READ);
  }
}

void restamp(Region& region, u64 address, u64 bytes, u32 epoch, int lane) {
  if (launch.is_counted) return;
  for_cells(region, address, bytes, [&](Cell& cell, u64) { cell.write.epoch = epoch, cell.write.lane = lane; });
}

bool Knowledge::covers(u64 agent, u32 epoch, int lane) const {
  if (epoch < floor || entries.empty()) return epoch < floor;
  size_t low = 0;
  for (size_t high = entries.size(); low < high;)
    if (const size_t middle = (low + high) / 2; entries[middle].agent < agent) low = middle + 1;
    else high = middle;
  for (; low < entries.size() && entries[low].agent <= (agent | WHOLE_BLOCK); ++low) {
    const Entry& entry = entries[low];
    const bool is_meant = entry.agent == agent || (entry.agent % AGENTS == WHOLE_BLOCK && agent % AGENTS < 32);
    if (is_meant && epoch < entry.epoch && entry.lanes >> lane & 1) return true;
  }
  return false;
}

void Knowledge::add(u64 agent, u32 epoch, Lanes lanes) {
  static Knowledge one;
  one.entries.assign(1, {agent, epoch, lanes});
  join(one);
}

void Knowledge::join(const Knowledge& other) {
  if (other.is_empty()) return;
  if (other.floor > floor) floor = other.floor;
  static vector<Entry> merged;
  merged.clear();
  Lanes settled = 0;  // an agent's entries come latest first, and each lane keeps only its latest
  u64 sum = 0;
  for (size_t mine = 0, theirs = 0; mine < entries.size() || theirs < other.entries.size();) {
    const auto precedes = [](const Entry& a, const Entry& b) { return a.agent != b.agent ? a.agent < b.agent : a.epoch > b.epoch; };
    const bool take_mine = theirs == other.entries.size() || (mine < entries.size() && precedes(entries[mine], other.entries[theirs]));
    Entry entry = take_mine ? entries[mine++] : other.entries[theirs++];
    if (merged.empty() || merged.back().agent != entry.agent) settled = 0;
    if (entry.epoch <= floor || !(entry.lanes &= ~settled)) continue;
    settled |= entry.lanes, sum += entry.epoch, merged.push_back(entry);
  }
  if (merged.size() > MOST_ENTRIES) floor = sum / merged.size();
  entries = merged;
}

void sync_lanes(Warp& warp, Lanes lanes) {
  View& view = warp.view;
  tick(warp);
  if (lanes == warp.alive) {
    view.synced = view.epoch;
    return;
  }
  view.met.resize(32 * 32);
  u32 latest[32] = {};
  FOR_LANES(lane, lanes) {
    for (int other = 0; other < 32; ++other)
      if (view.met[32 * lane + other] > latest[other]) latest[other] = view.met[32 * lane + other];
    latest[lane] = view.epoch;
  }
  FOR_LANES(lane, lanes) memcpy(&view.met[32 * lane], latest, sizeof latest);
}

void converge_lanes(Warp& warp, Lanes lanes) {
  tick(warp);
  FOR_LANES(lane, lanes) warp.view.converged[lane] = warp.view.epoch;
}

void sync_block(Block& block) {
  block.synced = agents.size();
  for (Warp& warp : block.warps) {
    block.knows.join(warp.view.knows), warp.view.knows = {};
    block.fenced.join(warp.view.fenced), warp.view.fenced = {};
    tick(warp), warp.view.synced = warp.view.epoch;
  }
}

void release(Warp& warp, Lanes lanes, Knowledge& into) {
  View& view = warp.view;
  tick(warp);
  into.join(warp.block->knows), into.join(view.knows);
  into.add(agent_of(*warp.block, WHOLE_BLOCK), warp.block->synced);
  into.add(view.agent, view.epoch, lanes == warp.alive ? ALL_LANES : lanes);
  if (lanes == warp.alive) return;
  into.add(view.agent, view.synced);
  for (int other = 0; other < 32 && !view.met.empty(); ++other)
    into.add(view.agent, view.met[32 * __builtin_ctz(lanes) + other], 1u << other);
}

void fence(Warp& warp, Lanes lanes, bool is_block_scoped) {
  release(warp, lanes, is_block_scoped ? warp.view.fenced_in_block : warp.view.fenced);
}

void publish(Warp& warp, const void* storage, Kind kind) {
  const View& view = warp.view;
  if (kind != ATOMIC) published.erase(storage);
  if (view.fenced.is_empty() && view.fenced_in_block.is_empty() && warp.block->fenced.is_empty()) return;
  Published& place = published[storage];
  if (place.block != warp.block->serial) place.to_block = {}, place.block = warp.block->serial;
  place.to_all.join(view.fenced), place.to_all.join(warp.block->fenced), place.to_block.join(view.fenced_in_block);
}

void acquire(Warp& warp, const void* storage) {
  const auto found = published.find(storage);
  if (found == published.end()) return;
  warp.view.knows.join(found->second.to_all);
  if (found->second.block == warp.block->serial) warp.view.knows.join(found->second.to_block);
}
