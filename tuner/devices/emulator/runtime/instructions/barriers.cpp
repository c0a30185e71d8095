// The barriers of a block and of a cluster. Threads that have exited are not waited for.
#include "../machine.h"

namespace {

enum Mode { SYNC, ARRIVE, COUNT, ALL, ANY };

// __syncthreads() and its relatives, which every thread must reach at the same place.
bool is_syncthreads(const Instruction& i) { return i.statement->opcode[3] == '.' && i.c == ZERO; }

void check_exited(Block& block, const Barrier& barrier) {
  for (Warp& warp : block.warps) {
    // Leaving early is fine. Going round the barrier and on to write results is not.
    FOR_LANES(lane, is_syncthreads(*barrier.first) ? warp.wrote_output & ~warp.alive : 0)
      fail(warp, lane, EMU_WRONG, "goes past the barrier at " + place_of(*barrier.first) +
           " where others wait. That is a divergent barrier: move __syncthreads() out of the condition.");
    warp.wrote_output = 0;
  }
}

void open_if_complete(Block& block, Barrier& barrier) {
  if (!barrier.arrived || barrier.arrived < (barrier.expected ? barrier.expected : 32 * block.alive_warps)) return;
  if (!barrier.expected) check_exited(block, barrier), sync_block(block);
  for (Warp& warp : block.warps) {
    const Lanes lanes = barrier.waiting[warp.index];
    if (lanes && barrier.expected) warp.view.knows.join(barrier.released), sync_lanes(warp, lanes);
    warp.blocked &= ~lanes;
    FOR_LANES(lane, barrier.voters ? lanes : 0) {
      const Instruction& i = *warp.waits_at[lane];
      warp[i.d][lane] = i.mode == COUNT ? barrier.votes : i.mode == ALL ? barrier.votes == barrier.voters : barrier.votes > 0;
    }
  }
  barrier = {};
}

// The hardware counts whole warps.
void count_warp(Warp& warp, Barrier& barrier) {
  Lanes& partial = barrier.partial[warp.index];
  if (partial && !(warp.alive & ~partial)) partial = 0, barrier.arrived += 32;
  open_if_complete(*warp.block, barrier);
}

// `a` is the barrier's number, `c` the count of threads and `e` the vote.
void arrive(Warp& warp, const Instruction& i, Lanes lanes) {
  const int first = __builtin_ctz(lanes);
  const u32 number = warp[i.a][first], expected = warp[i.c][first];
  if (number >= 16 || expected % 32)
    fail(warp, first, EMU_CRASH, format("uses barrier %u for %u threads at %s. There are 16, for whole warps.", number, expected, place_of(i).c_str()));
  Barrier& barrier = warp.block->barriers[number];
  if (!barrier.first) barrier.first = &i, barrier.expected = expected;
  const Instruction& other = *barrier.first;
  if (is_syncthreads(i) && is_syncthreads(other) && &i != &other)
    fail(warp, first, EMU_WRONG, "waits at the barrier at " + place_of(i) + ", while others wait at " + place_of(other) +
         ". That is a divergent barrier: every thread must reach the same __syncthreads().");
  if (expected != barrier.expected)
    fail(warp, first, EMU_WRONG, format("comes to barrier %u at %s with another count of threads than at %s.", number, place_of(i).c_str(), place_of(other).c_str()));
  if (expected) release(warp, lanes, barrier.released), warp.block->fenced.join(warp.view.fenced);
  FOR_LANES(lane, i.mode >= COUNT ? lanes : 0) ++barrier.voters, barrier.votes += (warp[i.e][lane] & 1) ^ i.operands.back().negated;
  if (i.mode != ARRIVE) warp.suspend(lanes, i), barrier.waiting[warp.index] |= lanes;
  barrier.partial[warp.index] |= lanes, ++launch.progress;
  count_warp(warp, barrier);
}

void wait_for_cluster(Warp& warp, const Instruction& i, Lanes lanes) {
  Cluster& cluster = *warp.block->cluster;
  if (warp.threads[__builtin_ctz(lanes)].cluster_phase > cluster.phase) warp.suspend(lanes, i);
  else warp.view.knows.join(cluster.released);
}

void open_if_complete(Cluster& cluster) {
  if (!cluster.arrived || cluster.arrived < cluster.alive) return;
  cluster.arrived = 0, ++cluster.phase, cluster.released = cluster.arriving;
  for (Block& block : cluster.blocks)
    for (Warp& warp : block.warps) {
      Lanes waiting = 0;
      FOR_LANES(lane, warp.blocked) waiting |= Lanes(warp.waits_at[lane]->run == wait_for_cluster) << lane;
      if (waiting) warp.blocked &= ~waiting, warp.view.knows.join(cluster.released);
    }
}

void arrive_at_cluster(Warp& warp, const Instruction& i, Lanes lanes) {
  Cluster& cluster = *warp.block->cluster;
  if (i.releases) release(warp, lanes, cluster.arriving);
  else cluster.arriving.join(warp.view.fenced), cluster.arriving.join(warp.block->fenced);
  FOR_LANES(lane, lanes) warp.threads[lane].cluster_phase = cluster.phase + 1;
  cluster.arrived += __builtin_popcount(lanes), ++launch.progress;
  open_if_complete(cluster);
}

}  // namespace

void leave(Warp& warp, Lanes lanes) {
  Block& block = *warp.block;
  Cluster& cluster = *block.cluster;
  if (cluster.blocks.size() > 1) release(warp, lanes, cluster.arriving);
  warp.send(lanes, warp.next), warp.alive &= ~lanes;
  block.alive_warps -= !warp.alive, ++launch.progress;
  for (Barrier& barrier : block.barriers)
    if (barrier.first) count_warp(warp, barrier);
  FOR_LANES(lane, lanes) --cluster.alive, cluster.arrived -= warp.threads[lane].cluster_phase > cluster.phase;
  open_if_complete(cluster);
}

void decode_barrier(Instruction& i, const Statement& s, const string& name) {
  if ((name != "bar" && name != "barrier") || s.has("warp")) return;
  if (s.has("cluster")) {
    i.releases = !s.has("relaxed"), i.run = s.has("arrive") ? arrive_at_cluster : wait_for_cluster;
    return;
  }
  i.mode = which(s, {"sync", "arrive", "popc", "and", "or"});
  const size_t votes = i.mode >= COUNT;
  i.a = i.operands[votes][0], i.e = i.operands.back()[0];
  i.c = i.operands.size() == 2 + 2 * votes ? i.operands[1 + votes][0] : ZERO;
  i.run = arrive;
}
