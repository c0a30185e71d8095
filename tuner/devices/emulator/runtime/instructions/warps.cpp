// Instructions in which the lanes of a warp meet: shuffles, votes, matches and reductions.
#include "../undefined.h"

namespace {

// The lanes that have met, and what each brought. They may have come by different instructions.
Lanes present;
u64 brought[32];
Mark brought_marks;

Lanes mask_of(Warp& warp, int lane) { return warp[warp.waits_at[lane]->operands.back()[0]][lane]; }

void bring(Warp& warp, const Instruction& i, Lanes lanes) {
  const bool negated = i.operands.size() > 1 && i.operands[1].negated;
  FOR_LANES(lane, lanes) brought[lane] = warp[i.a][lane] ^ negated;
  const Mark mark = marks_of(warp, i.a);
  brought_marks = {(brought_marks.lanes & present & ~lanes) | (mark.lanes & lanes), mark.lanes & lanes ? mark.site : brought_marks.site};
}

void sync_warp(Warp&, const Instruction&, Lanes) {}

void order(Warp& warp, const Instruction& i) { (i.wrapped == sync_warp ? sync_lanes : converge_lanes)(warp, present); }

void conclude(Warp& warp, const Instruction& i, Lanes lanes) {
  for (const u32 slot : i.results) set_marks(warp, slot, lanes, {slot == i.d && brought_marks.lanes ? lanes : 0, brought_marks.site});
  i.wrapped(warp, i, lanes);
}

void meet(Warp& warp, const Instruction& i, Lanes lanes) {
  const u64* masks = warp[i.operands.back()[0]];
  bool is_complete = true;
  FOR_LANES(lane, lanes) {
    if (!(masks[lane] >> lane & 1))
      fail(warp, lane, EMU_WRONG, format("calls a warp function at %s with the mask %#x, which leaves it out.", place_of(i).c_str(), u32(masks[lane])));
    is_complete &= (masks[lane] & warp.alive) == lanes;
  }
  if (!is_complete) return warp.suspend(lanes, i), void(warp.meeting |= lanes);
  present = lanes, bring(warp, i, lanes), order(warp, i), conclude(warp, i, lanes);
}

void set_predicate(Warp& warp, const Instruction& i, int lane, bool value) {
  if (i.operands[0].slots.size() > 1) warp[i.operands[0][1]][lane] = value;
}

void shuffle(Warp& warp, const Instruction& i, Lanes lanes) {
  enum { UP, DOWN, BUTTERFLY, INDEX };
  FOR_LANES(lane, lanes) {
    const int b = warp[i.b][lane] & 31, clamp = warp[i.c][lane] & 31, segment = warp[i.c][lane] >> 8 & 31;
    const int base = lane & segment, limit = base | (clamp & ~segment);
    const int other = i.mode == UP ? lane - b : i.mode == DOWN ? lane + b : i.mode == BUTTERFLY ? lane ^ b : base | (b & ~segment);
    const bool is_inside = i.mode == UP ? other >= limit : other <= limit;
    const int from = is_inside ? other : lane;
    const bool is_present = present >> from & 1;
    warp[i.d][lane] = is_present ? brought[from] : UNSET_LOCAL;
    set_marks(warp, i.d, 1u << lane, is_present ? Mark{-(brought_marks.lanes >> from & 1), brought_marks.site} : Mark{ALL_LANES, i.site});
    set_predicate(warp, i, lane, is_inside);
  }
}

void vote(Warp& warp, const Instruction& i, Lanes lanes) {
  Lanes yes = 0;
  FOR_LANES(lane, present) yes |= (brought[lane] & 1) << lane;
  const u64 results[] = {yes == present, yes != 0, yes == present || !yes, yes};
  FOR_LANES(lane, lanes) warp[i.d][lane] = results[i.mode];
}

void match(Warp& warp, const Instruction& i, Lanes lanes) {
  FOR_LANES(lane, lanes) {
    Lanes same = 0;
    FOR_LANES(other, present) same |= Lanes(!((brought[other] ^ brought[lane]) & i.type.mask())) << other;
    warp[i.d][lane] = i.mode == 0 || same == present ? same : 0;
    set_predicate(warp, i, lane, same == present);
  }
}

void reduce(Warp& warp, const Instruction& i, Lanes lanes) {
  u64 result = brought[__builtin_ctz(present)];
  FOR_LANES(lane, present & (present - 1)) result = i.scalar(i, result, brought[lane], 0, 0);
  FOR_LANES(lane, lanes) warp[i.d][lane] = result;
}

void elect(Warp& warp, const Instruction& i, Lanes lanes) {
  const u32 leader = __builtin_ctz(present);
  FOR_LANES(lane, lanes) warp[i.d][lane] = leader, set_predicate(warp, i, lane, lane == leader);
}

}  // namespace

void when_converged(Warp& warp, const Instruction& i, Lanes lanes) {
  if (lanes == warp.alive) return i.wrapped(warp, i, lanes);
  warp.suspend(lanes, i), warp.meeting |= lanes;
}

void check_whole_warp(Warp& warp, const Instruction& i) {
  if (warp.alive != ALL_LANES)
    fail(warp, __builtin_ctz(warp.alive), EMU_WRONG,
         format("runs %s at %s with %d lanes of its warp. It needs all 32.", i.statement->name().c_str(), place_of(i).c_str(), __builtin_popcount(warp.alive)));
}

void run_meetings(Warp& warp) {
  for (Lanes unseen = warp.meeting; unseen; unseen &= ~present) {
    const int leader = __builtin_ctz(unseen);
    const Instruction& i = *warp.waits_at[leader];
    const bool has_mask = i.run == meet;
    const Lanes mask = has_mask ? mask_of(warp, leader) : ALL_LANES;
    present = 0;
    FOR_LANES(lane, unseen) {
      const Instruction& other = *warp.waits_at[lane];
      present |= Lanes(has_mask ? other.wrapped == i.wrapped && other.mode == i.mode && mask_of(warp, lane) == mask : &other == &i) << lane;
    }
    if (mask & warp.alive & ~present) continue;
    warp.meeting &= ~present, warp.blocked &= ~present, ++launch.progress;
    if (!has_mask) return warp.next = i.site + 1, i.wrapped(warp, i, present);
    FOR_LANES(lane, present) bring(warp, *warp.waits_at[lane], 1u << lane);
    order(warp, i);
    FOR_LANES(lane, present) conclude(warp, *warp.waits_at[lane], 1u << lane);
  }
}

void decode_warp(Instruction& i, const Statement& s, const string& name) {
  if (name == "activemask") i.run = HANDLER { FOR_LANES(lane, lanes) warp[i.d][lane] = lanes; };
  if (!s.has("sync")) return;
  if (name == "bar") i.wrapped = sync_warp;
  else if (name == "shfl") i.wrapped = shuffle, i.mode = which(s, {"up", "down", "bfly", "idx"});
  else if (name == "vote") i.wrapped = vote, i.mode = which(s, {"all", "any", "uni", "ballot"});
  else if (name == "match") i.wrapped = match, i.mode = s.has("all");
  else if (name == "elect") i.wrapped = elect;
  else if (name == "redux" && !i.type.is_float()) i.wrapped = reduce, i.scalar = atomic_operation(s, i.type);
  if (i.wrapped) i.run = meet;
}
