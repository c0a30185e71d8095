// Mbarriers and asynchronous copies. A copy is made at once, but counts as in flight until it is waited for.
#include "../machine.h"

namespace {

void complete_phase_if_due(Mbarrier& barrier) {
  ++launch.progress;
  if (!barrier.pending && !barrier.bytes) ++barrier.phase, barrier.pending = barrier.expected, barrier.released = barrier.arriving;
}

Block& owner_of(Warp& warp, u64 address) { return warp.block->cluster->blocks[(address - SHARED_WINDOW) >> 24]; }

void check_shared(Warp& warp, int lane, const Instruction& i, u64 address, Kind kind) {
  if (address >> 56 != SHARED_WINDOW >> 56) fail(warp, lane, EMU_CRASH, "uses an mbarrier at " + place_of(i) + " that is not in shared memory.");
  touch(warp, lane, i, address, 8, 8, kind);
}

// Calls `visit(barrier, lanes)` for each mbarrier that some lanes name.
template <class Visit> void for_mbarriers(Warp& warp, const Instruction& i, Lanes lanes, const Operand& operand, Visit visit) {
  for (Lanes same; lanes; lanes &= ~same) {
    const u64 address = address_in(warp, __builtin_ctz(lanes), operand, i.is_shared);
    same = 0;
    FOR_LANES(lane, lanes) same |= Lanes(address_in(warp, lane, operand, i.is_shared) == address) << lane;
    visit(mbarrier_at(warp, __builtin_ctz(lanes), i, address), same);
  }
}

void initialize(Warp& warp, const Instruction& i, Lanes lanes) {
  FOR_LANES(lane, lanes) {
    const u64 address = address_in(warp, lane, i.operands[0], i.is_shared);
    check_shared(warp, lane, i, address, WRITE);
    Block& block = owner_of(warp, address);
    const int count = warp[i.a][lane];
    const u64 agent = agent_of(block, MBARRIERS + address / 8 % (WHOLE_BLOCK - MBARRIERS));
    if (i.operands.size() == 1) block.mbarriers.erase(address);
    else block.mbarriers[address] = {count, count, 0, 0, agent};
  }
}

void count_arrivals(Warp& warp, int lane, const Instruction& i, Mbarrier& barrier, int count) {
  if ((barrier.pending -= count) < 0)
    fail(warp, lane, EMU_WRONG, format("arrives at %s on an mbarrier whose phase has already had its %d arrivals.", place_of(i).c_str(), barrier.expected));
  complete_phase_if_due(barrier);
}

void arrive(Warp& warp, const Instruction& i, Lanes all) {
  const bool has_bytes = i.mode, drops = i.option;
  for_mbarriers(warp, i, all, i.operands[1], [&](Mbarrier& barrier, Lanes lanes) {
    release(warp, lanes, barrier.arriving);
    FOR_LANES(lane, lanes) {
      const int number = warp[i.b][lane], count = has_bytes || i.operands.size() < 3 ? 1 : number;
      warp[i.d][lane] = barrier.phase << 32 | barrier.pending;
      barrier.bytes += has_bytes ? number : 0, barrier.expected -= drops ? count : 0;
      count_arrivals(warp, lane, i, barrier, count);
    }
  });
}

void count_bytes(Warp& warp, const Instruction& i, Lanes all) {
  for_mbarriers(warp, i, all, i.operands[0], [&](Mbarrier& barrier, Lanes lanes) {
    FOR_LANES(lane, lanes) barrier.bytes += i.mode ? int(warp[i.a][lane]) : -int(warp[i.a][lane]), complete_phase_if_due(barrier);
  });
}

void test_phase(Warp& warp, const Instruction& i, Lanes all) {
  for_mbarriers(warp, i, all, i.operands[1], [&](Mbarrier& barrier, Lanes lanes) {
    Lanes passed = 0;
    FOR_LANES(lane, lanes) passed |= (warp[i.d][lane] = (barrier.phase ^ warp[i.b][lane] >> (i.option ? 0 : 32)) & 1) << lane;
    if (passed) warp.view.knows.join(barrier.released);
    if (passed != lanes) warp.polled = &i;
  });
}

// cp.async: `c` is how many bytes to read or, with `option`, whether to read none. The rest are zeros.
void copy(Warp& warp, const Instruction& i, Lanes lanes) {
  const u32 epoch = new_epoch(agent_of(*warp.block, COPIES));
  FOR_LANES(lane, lanes) {
    const u64 to = shared_address(warp, lane, i.operands[0]), from = address_in(warp, lane, i.operands[1], false);
    const u32 bytes = warp[i.b][lane], read = bytes_to_read(warp, i, lane);
    if (read > bytes) fail(warp, lane, EMU_CRASH, format("reads %u bytes for a copy of %u at %s.", read, bytes, place_of(i).c_str()));
    char values[16] = {};
    if (read) memcpy(values, touch(warp, lane, i, from, read, bytes, READ), read);
    Region& region = locate(warp, lane, i, to, bytes, bytes, WRITE);
    record(warp, lane, i, region, to, bytes, WRITE, epoch, values);
    memcpy(region.storage + (to - region.address), values, bytes);
    warp.threads[lane].copies.push_back({&region, to, bytes, warp.threads[lane].groups});
  }
}

void finish_copies(Thread& thread, int lane, i64 groups, u32 epoch) {
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() && copy->group < groups; ++copy) restamp(*copy->region, copy->address, copy->bytes, epoch, lane);
  thread.copies.erase(thread.copies.begin(), copy);
}

void wait_for_copies(Warp& warp, const Instruction& i, Lanes lanes) {
  FOR_LANES(lane, lanes) {
    Thread& thread = warp.threads[lane];
    thread.groups += i.operands.empty();  // wait_all commits first
    finish_copies(thread, lane, i64(thread.groups) - u32(warp[i.d][lane]), warp.view.epoch);
  }
}

void arrive_after_copies(Warp& warp, const Instruction& i, Lanes all) {
  for_mbarriers(warp, i, all, i.operands[0], [&](Mbarrier& barrier, Lanes lanes) {
    const u32 epoch = new_epoch(barrier.agent);
    barrier.arriving.add(barrier.agent, epoch + 1), release(warp, lanes, barrier.arriving);
    FOR_LANES(lane, lanes) finish_copies(warp.threads[lane], lane, INT64_MAX, epoch), count_arrivals(warp, lane, i, barrier, i.option);
  });
}

// cp.async.bulk and cp.reduce.async.bulk. `mode` says that the source is shared, and `option` that it multicasts.
void copy_bulk(Warp& warp, const Instruction& i, Lanes lanes) {
  FOR_LANES(lane, lanes) {
    const u32 bytes = warp[i.b][lane];
    if (bytes % 16) fail(warp, lane, EMU_CRASH, format("copies %u bytes at %s, which is not a multiple of 16.", bytes, place_of(i).c_str()));
    if (!bytes) continue;
    const u64 from = address_in(warp, lane, i.operands[1], i.mode), to = address_in(warp, lane, i.operands[0], i.is_shared);
    const auto move = [&](u64 address, u32 epoch) { land(warp, lane, i, address, touch(warp, lane, i, from, bytes, 16, READ, epoch), bytes, epoch); };
    if (!i.is_shared) { move(to, start_bulk_store(warp)); continue; }
    FOR_LANES(rank, i.option ? u16(warp[i.e][lane]) : 1) {
      const u64 address = shared_address(warp, lane, i.operands[3]);
      Mbarrier& barrier = mbarrier_at(warp, lane, i, i.option ? in_block(address, rank) : address);
      const u32 epoch = new_epoch(barrier.agent);
      move(i.option ? in_block(to, rank) : to, epoch), complete_bytes(warp, lane, barrier, bytes, epoch);
    }
  }
}

// st.async and red.async. The lanes that name one mbarrier share an epoch, which keeps its knowledge short.
void store_remotely(Warp& warp, const Instruction& i, Lanes all) {
  const u32 size = i.type.bytes(), bytes = size * i.operands[1].slots.size();
  for_mbarriers(warp, i, all, i.operands[2], [&](Mbarrier& barrier, Lanes lanes) {
    const u32 epoch = new_epoch(barrier.agent);
    release(warp, lanes, barrier.arriving), barrier.arriving.add(barrier.agent, epoch + 1);
    FOR_LANES(lane, lanes) {
      char values[32];
      for (u32 index = 0; index < bytes / size; ++index) memcpy(values + index * size, &warp[i.operands[1][index]][lane], size);
      land(warp, lane, i, address_in(warp, lane, i.operands[0], i.is_shared), values, bytes, epoch);
      barrier.bytes -= bytes, complete_phase_if_due(barrier);
    }
  });
}

void decode_mbarrier(Instruction& i, const Statement& s) {
  i.mode = s.has("expect_tx"), i.option = s.has("arrive_drop") || s.has("parity"), i.is_block_scoped = false;
  if (s.has("init") || s.has("inval")) i.run = initialize;
  else if (s.has("arrive") || s.has("arrive_drop")) i.run = arrive;
  else if (s.has("expect_tx") || s.has("complete_tx")) i.run = count_bytes;
  else if (s.has("test_wait") || s.has("try_wait")) i.run = test_phase;
  else if (s.has("pending_count")) i.scalar = SCALAR(u32(a));
}

void decode_bulk(Instruction& i, const Statement& s) {
  if (s.has("commit_group")) {
    i.run = HANDLER { warp.bulk_stores.committed.push_back(warp.bulk_stores.latest); };
  } else if (s.has("wait_group")) {
    i.run = HANDLER { warp.view.knows.add(agent_of(*warp.block, BULK_STORES + warp.index), warp.bulk_stores.complete_but(warp[i.d][0]) + 1); };
  } else if (s.has("prefetch")) {
    i.run = HANDLER {};
  } else if (!s.has("tensor") && !s.has("cp_mask")) {
    i.is_shared = s.has("mbarrier"), i.mode = !i.is_shared || !s.has("global"), i.option = s.has("multicast");
    i.scalar = atomic_operation(s, i.type), i.run = copy_bulk;
  }
}

}  // namespace

u32 bytes_to_read(Warp& warp, const Instruction& i, int lane) {
  const u32 bytes = warp[i.b][lane];
  return !i.mode ? bytes : i.option ? bytes * !(warp[i.c][lane] & 1) : u32(warp[i.c][lane]);
}

Mbarrier& mbarrier_at(Warp& warp, int lane, const Instruction& i, u64 address) {
  check_shared(warp, lane, i, address, STRONG_READ);
  auto& barriers = owner_of(warp, address).mbarriers;
  const auto found = barriers.find(address);
  if (found == barriers.end())
    fail(warp, lane, EMU_WRONG, "uses an mbarrier at " + place_of(i) + " before mbarrier.init. Initialize it, and then wait at a barrier.");
  return found->second;
}

void complete_bytes(Warp& warp, int lane, Mbarrier& barrier, u32 bytes, u32 epoch) {
  release(warp, 1u << lane, barrier.arriving);
  barrier.arriving.add(barrier.agent, epoch + 1), barrier.bytes -= bytes;
  complete_phase_if_due(barrier);
}

u32 start_bulk_store(Warp& warp) { return warp.bulk_stores.latest = new_epoch(agent_of(*warp.block, BULK_STORES + warp.index)); }

// Writes asynchronously or, if the instruction is a reduction, combines.
void land(Warp& warp, int lane, const Instruction& i, u64 address, const char* values, u32 bytes, u32 epoch) {
  char* to = touch(warp, lane, i, address, bytes, bytes < 16 ? 1 : 16, i.scalar ? ATOMIC : WRITE, epoch);
  if (!i.scalar) return void(memmove(to, values, bytes));
  for (u32 offset = 0, size = i.type.bytes(); offset < bytes; offset += size) {
    u64 old = 0, value = 0;
    memcpy(&old, to + offset, size), memcpy(&value, values + offset, size);
    value = i.scalar(i, old, value, 0, 0), memcpy(to + offset, &value, size);
  }
}

void decode_asynchronous(Instruction& i, const Statement& s, const string& name) {
  if (name == "mbarrier") return decode_mbarrier(i, s);
  if (!s.has("async")) return;
  if (name != "cp") {
    if (s.has("mbarrier")) i.scalar = atomic_operation(s, i.type), i.run = store_remotely;
  } else if (s.has("bulk")) {
    decode_bulk(i, s);
  } else if (s.has("commit_group")) {
    i.run = HANDLER { FOR_LANES(lane, lanes) ++warp.threads[lane].groups; };
  } else if (s.has("wait_group") || s.has("wait_all")) {
    i.run = wait_for_copies;
  } else if (s.has("mbarrier")) {
    i.option = s.has("noinc"), i.run = arrive_after_copies;
  } else {
    i.mode = i.operands.size() > 3u + (s.opcode.find("cache_hint") != string::npos);
    i.option = i.mode && s.arguments[3].terms[0].is_predicate, i.run = copy;
  }
}
