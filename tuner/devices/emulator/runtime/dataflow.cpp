#include "dataflow.h"

namespace {

bool is_one_of(const string& name, std::initializer_list<const char*> names) {
  for (const char* other : names)
    if (name == other) return true;
  return false;
}

// Marks the registers that the marked ones are computed from, by arithmetic alone.
void trace_back(const Function& function, vector<char>& marked, bool (*passes)(const Statement&)) {
  for (bool grew = true; grew;) {
    grew = false;
    for (size_t index = function.body.size(); index--;) {
      const Statement& s = function.body[index];
      if (s.arguments.empty() || s.arguments[0].terms.empty()) continue;
      const Term& result = s.arguments[0].terms[0];
      if (result.kind != Term::REGISTER || !marked[result.index] || !has_result(s) || !passes(s)) continue;
      for_registers(s, [&](u32 source, bool) { grew |= !marked[source], marked[source] = true; });
    }
  }
}

// Stands in for the instruction that keeps or drops a speculated value.
void choose(Warp& warp, const Instruction& i, Lanes lanes) {
  const Instruction& load = launch.program->code[i.target];
  const u32 bytes = load.type.bytes();
  FOR_LANES(lane, lanes)
    if ((warp[i.choice][lane] & 1) == i.keeps_if) touch(warp, lane, load, address_in(warp, lane, load.operands[1], load.is_shared), bytes, bytes, READ);
  i.wrapped(warp, i, lanes);
}

}  // namespace

bool has_result(const Statement& s) {
  if (s.arguments.empty() || s.arguments[0].bracket == '[') return false;
  const string name = s.name();
  return is_one_of(name, {"bar", "barrier"}) ? s.has("red") : !is_one_of(name, {"call", "brx", "wgmma", "nanosleep", "stackrestore"});
}

vector<char> find_polls(const Function& function) {
  vector<char> decides(function.registers), expected(function.registers), polls;
  for (const Statement& s : function.body) {
    if (s.guard.kind == Term::REGISTER && s.name() == "bra") decides[s.guard.index] = true;
    if (s.has("cas") && s.arguments[2].terms[0].kind == Term::REGISTER) expected[s.arguments[2].terms[0].index] = true;
  }
  trace_back(function, decides, [](const Statement& s) { return !is_one_of(s.name(), {"ld", "atom"}) && !s.has("f32") && !s.has("f64"); });
  trace_back(function, expected, [](const Statement& s) { return is_one_of(s.name(), {"mov", "cvt", "prmt", "bfi", "and", "or"}); });
  for (const Statement& s : function.body) {
    const string name = s.name();
    bool is_poll = false;
    if (name == "ld" || name == "atom") {
      const bool is_strong = name == "atom" || which(s, {"volatile", "relaxed", "acquire", "cv"}) >= 0;
      for_registers(s, [&](u32 index, bool is_result) { is_poll |= is_result && (expected[index] || (is_strong && decides[index])); });
    }
    polls.push_back(is_poll);
  }
  return polls;
}

// The compiler turns `if (t == 0) sum = total;` into a load by every thread and a selection.
// Only the threads that keep the value have read it, as far as races go.
void defer_speculated_loads(Program& program, const Function& function, u32 entry) {
  vector<u32> uses(function.registers);
  for (const Statement& s : function.body) for_registers(s, [&](u32 index, bool is_result) { uses[index] += !is_result; });
  for (size_t site = entry; site < program.code.size(); ++site) {
    Instruction& load = program.code[site];
    const Statement& first = *load.statement;
    if (first.name() != "ld" || load.kind != READ || load.operands[0].slots.size() > 1 || first.arguments[1].terms[0].kind != Term::VARIABLE) continue;
    u32 value = first.arguments[0].terms[0].index;
    for (size_t later = site + 1; later < program.code.size() && later < site + 32 && uses[value] == 1; ++later) {
      Instruction& i = program.code[later];
      const Statement& s = *i.statement;
      if (s.is_labelled || !has_result(s) || s.has("sync") || s.has("red") || i.wrapped) break;
      size_t place = s.arguments.size();
      while (--place && !(s.arguments[place].terms[0].kind == Term::REGISTER && s.arguments[place].terms[0].index == value)) {}
      if (!place) continue;
      const bool selects = s.name() == "selp" && place < 3, short_circuits = s.has("pred") && is_one_of(s.name(), {"and", "or"});
      if (s.arguments[place].bracket) break;
      value = s.arguments[0].terms[0].index;
      if (!selects && !short_circuits) continue;
      i.choice = selects ? i.c : i.operands[3 - place][0], i.keeps_if = selects ? place == 1 : s.name() == "and";
      i.target = site, i.wrapped = i.run, i.run = choose, load.is_speculated = true;
      break;
    }
  }
}
