#include "undefined.h"

#include "dataflow.h"

namespace {

bool is_shuffle(Mark mark) { return launch.program->code[mark.site].statement->name() == "shfl"; }

Mark any_of(const Warp& warp, const vector<u32>& slots) {
  Mark found = {};
  for (const u32 slot : slots)
    if (const Mark mark = warp.marks[slot]; mark.lanes) found = {found.lanes | mark.lanes, mark.site};
  return found;
}

Lanes lanes_that_are(Warp& warp, const Operand& predicate, bool value) {
  Lanes lanes = 0;
  for (u32 lane = 0; lane < 32; ++lane) lanes |= Lanes(((warp[predicate[0]][lane] & 1) ^ predicate.negated) == value) << lane;
  return lanes;
}

// The lanes in which the result is undefined.
Mark follow(Warp& warp, const Instruction& i) {
  Mark mark = any_of(warp, i.sources);
  if (!mark.lanes) return mark;
  const Lanes a = warp.marks[i.a].lanes, b = warp.marks[i.b].lanes;
  if (i.flow == PACKS) {  // a part of the result is defined if any source is
    for (const u32 slot : i.sources) mark.lanes &= warp.marks[slot].lanes;
  } else if (i.flow == SELECTS) {
    const Lanes first = lanes_that_are(warp, i.operands[3], true);
    mark.lanes = (a & first) | (b & ~first) | warp.marks[i.c].lanes;
  } else if (i.flow == SHORT_CIRCUITS) {
    const bool decisive = i.statement->opcode[0] == 'o';
    mark.lanes &= ~(lanes_that_are(warp, i.operands[1], decisive) & ~a) & ~(lanes_that_are(warp, i.operands[2], decisive) & ~b);
  }
  return mark;
}

[[noreturn]] void report(Warp& warp, int lane, Mark mark, const string& use) {
  const string origin = place_of(launch.program->code[mark.site]);
  fail(warp, lane, EMU_WRONG, is_shuffle(mark)
      ? "shuffles at " + origin + " from a lane that has exited or is not in the mask, and " + use +
        ". A card leaves that value undefined: keep every lane alive with a neutral value, or drop what comes from absent ones."
      : "reads memory at " + origin + " that was never set, and " + use + ".");
}

bool writes_result(const Instruction& i) { return i.kind >= WRITE && i.statement->has("global"); }

// Whether the instruction is a write to global memory, or a branch round one.
bool decides_result(const Instruction& i) {
  for (u32 site = i.site + 1; i.flow == BRANCHES && site < i.target; ++site)
    if (writes_result(launch.program->code[site])) return true;
  return writes_result(i);
}

}  // namespace

void find_flow(Instruction& i, const vector<u32>& slot_of) {
  const Statement& s = *i.statement;
  const string name = s.name();
  for (size_t index = 0; index < s.arguments.size(); ++index) {
    const Argument& argument = s.arguments[index];
    for (const Term& term : argument.terms)
      if (term.kind == Term::REGISTER)
        (argument.bracket == '[' ? i.addresses : index == 0 && has_result(s) ? i.results : i.sources).push_back(slot_of[term.index]);
  }
  const bool joins = (name == "mov" || name == "cvt") && i.sources.size() > 1;
  if (is_one_of(name, {"bra", "brx", "ret", "exit"})) i.flow = BRANCHES;
  else if (is_one_of(name, {"shfl", "vote", "match", "redux"})) i.flow = MEETS;
  else if (!i.addresses.empty() || is_one_of(name, {"atom", "mma", "wmma", "movmatrix", "bar", "barrier"})) i.flow = STOPS;
  else if (name == "selp") i.flow = SELECTS;
  else if (s.has("pred") && is_one_of(name, {"and", "or"})) i.flow = SHORT_CIRCUITS;
  else if (joins || (!s.has("pred") && is_one_of(name, {"and", "or", "lop3", "prmt", "bfi", "shf"}))) i.flow = PACKS;
}

void set_marks(Warp& warp, u32 slot, Lanes lanes, Mark mark) {
  if (launch.is_counted || (!warp.has_marks && !(mark.lanes & lanes))) return;
  if (!warp.has_marks) warp.marks.assign(launch.program->slots, {}), warp.has_marks = true;
  Mark& marks = warp.marks[slot];
  marks.lanes &= ~lanes;
  if (mark.lanes & lanes) marks = {marks.lanes | (mark.lanes & lanes), mark.site};
}

void run_marked(Warp& warp, const Instruction& i, Lanes lanes) {
  const Mark guard = warp.marks[i.guard], address = any_of(warp, i.addresses);
  const Mark choice = i.flow == BRANCHES && !i.guard ? any_of(warp, i.sources) : guard;
  FOR_LANES(lane, choice.lanes & warp.active) {
    if (is_shuffle(choice) ? i.flow != BRANCHES && i.kind < WRITE : !decides_result(i)) break;
    report(warp, lane, choice, "branches on it at " + place_of(i));
  }
  FOR_LANES(lane, address.lanes & lanes)
    if (is_shuffle(address) || i.kind >= WRITE) report(warp, lane, address, "makes an address of it at " + place_of(i));
  const Lanes active = warp.active;
  const Mark result = i.flow == STOPS || i.flow == MEETS ? address : follow(warp, i);
  // A load marks its own results while it runs. So does a meeting, which may have to wait.
  if (i.flow != MEETS)
    for (const u32 slot : i.results) set_marks(warp, slot, lanes, result), set_marks(warp, slot, guard.lanes & active, guard);
  if (lanes) i.run(warp, i, lanes);
}

bool is_undefined(Warp& warp, int lane, const Instruction& i, const Region* region, u64 address, const char* storage, u32 bytes) {
  // Two bytes could be data by chance, so the other half of their word must agree.
  const u64 skipped = bytes < 4 ? address % 4 : 0;
  if (bytes < 4 && (!region || !region->holds(address - skipped, 4))) return false;
  u32 words[2];
  memcpy(words, storage - skipped, bytes == 8 ? 8 : 4);
  const bool is_unset = words[0] == EMU_UNSET || words[0] == UNSET_HALVES;
  if (!is_unset && words[0] != EMU_UNDEFINED) return false;
  if (bytes == 8 && words[1] != words[0] && words[1] != UNSET_DOUBLE) return false;
  if (is_unset) note_unset(warp, lane, i, region, address);
  return true;
}

u64 store_undefined(Warp& warp, int lane, const Instruction& i, const Region* region, u64 address, Mark mark) {
  const bool is_global = region && region->space == Region::GLOBAL;
  const bool host_sees_it = is_global && region->address == u64(region->storage);
  if (host_sees_it || (region && is_shuffle(mark)))
    report(warp, lane, mark, "stores what it makes of it in " + region->element(address, i) + " at " + place_of(i));
  launch.stored_undefined |= is_global;
  return u64(EMU_UNDEFINED) << 32 | EMU_UNDEFINED;
}
