#include "dataflow.h"

#include <algorithm>

namespace {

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

bool is_one_of(const string& name, std::initializer_list<const char*> names) {
  for (const char* other : names)
    if (name == other) return true;
  return false;
}

bool has_result(const Statement& s) {
  if (s.arguments.empty() || s.arguments[0].bracket == '[') return false;
  const string name = s.name();
  return is_one_of(name, {"bar", "barrier"}) ? s.has("red") : !is_one_of(name, {"call", "brx", "wgmma", "nanosleep", "stackrestore"});
}

vector<Purpose> find_purposes(const Function& function) {
  vector<char> decides(function.registers), expected(function.registers), compared(function.registers);
  for (const Statement& s : function.body) {
    if (s.guard.kind == Term::REGISTER && s.name() == "bra") decides[s.guard.index] = true;
    if (s.has("cas") && s.arguments[2].terms[0].kind == Term::REGISTER) expected[s.arguments[2].terms[0].index] = true;
    if (s.name() == "setp" && (s.has("eq") || s.has("ne"))) compared[s.arguments[0].terms[0].index] = true;
  }
  const auto is_on_integers = [](const Statement& s) { return !is_one_of(s.name(), {"ld", "atom"}) && !s.has("f32") && !s.has("f64"); };
  trace_back(function, decides, is_on_integers), trace_back(function, compared, is_on_integers);
  trace_back(function, expected, [](const Statement& s) { return is_one_of(s.name(), {"mov", "cvt", "prmt", "bfi", "and", "or"}); });
  vector<Purpose> purposes;
  for (const Statement& s : function.body) {
    Purpose& purpose = purposes.emplace_back();
    const string name = s.name();
    if (name != "ld" && name != "atom") continue;
    const bool is_strong = name == "atom" || which(s, {"volatile", "relaxed", "acquire", "cv"}) >= 0;
    for_registers(s, [&](u32 index, bool is_result) {
      purpose.polls |= is_result && (expected[index] || (is_strong && decides[index]));
      purpose.is_ticket |= is_result && name == "atom" && (compared[index] || decides[index]);
    });
  }
  return purposes;
}

// The compiler turns `if (t == 0) sum = total;` into a load by every thread and a selection.
// Only the threads that keep the value have read it, as far as races go. It also widens loads to whole vectors.
void defer_speculated_loads(Program& program, const Function& function, u32 entry) {
  vector<u32> uses(function.registers);
  for (const Statement& s : function.body) for_registers(s, [&](u32 index, bool is_result) { uses[index] += !is_result; });
  for (size_t site = entry; site < program.code.size(); ++site) {
    Instruction& load = program.code[site];
    const Statement& first = *load.statement;
    if (first.name() != "ld" || load.kind != READ) continue;
    const vector<Term>& results = first.arguments[0].terms;
    for (size_t index = 0; results.size() > 1 && index < results.size(); ++index)
      load.unused_elements |= (results[index].kind != Term::REGISTER || !uses[results[index].index]) << index;
    if (results.size() > 1 || first.arguments[1].terms[0].kind != Term::VARIABLE) continue;
    u32 value = results[0].index, skipped_uses = 0;
    bool has_joined = false;  // with threads that did not load
    vector<u32> written;
    for (size_t later = site + 1, steps = 0; later < program.code.size() && ++steps < 32; ++later) {
      Instruction& i = program.code[later];
      const Statement& s = *i.statement;
      has_joined |= s.is_labelled;
      if (s.name() == "bra" && !i.guard) {
        if (i.target <= later) break;
        while (later + 1 < i.target)
          for_registers(*program.code[++later].statement, [&](u32 index, bool is_result) { skipped_uses += index == value && !is_result; });
        continue;
      }
      if (!has_result(s) || s.has("sync") || s.has("red") || i.wrapped) break;
      written.push_back(i.d);
      size_t place = s.arguments.size();
      while (--place && !(s.arguments[place].terms[0].kind == Term::REGISTER && s.arguments[place].terms[0].index == value)) {}
      if (!place) continue;
      const bool selects = s.name() == "selp" && place < 3, short_circuits = s.has("pred") && is_one_of(s.name(), {"and", "or"});
      if (s.arguments[place].bracket || uses[value] != 1 + skipped_uses) break;
      value = s.arguments[0].terms[0].index, skipped_uses = 0;
      if (!selects && !short_circuits) continue;
      const u32 choice = selects ? i.c : i.operands[3 - place][0];
      if (has_joined && std::count(written.begin(), written.end(), choice)) break;
      Instruction& chooser = has_joined ? load : i;
      chooser.choice = choice, chooser.keeps_if = selects ? place == 1 : s.name() == "and";
      chooser.target = site, chooser.wrapped = chooser.run, chooser.run = choose, load.is_speculated = true;
      break;
    }
  }
}
