// Sorts instructions by what they cost, and foresees which accesses the assembler merges into vectors.
#include "counting.h"
#include "dataflow.h"

namespace {

constexpr u32 SHORT_SKIP = 20;  // instructions

bool is_named(const Statement& s, std::initializer_list<const char*> names) {
  const string name = s.name();
  for (const char* other : names)
    if (name == other) return true;
  return false;
}

Class class_of_arithmetic(const Instruction& i, const Statement& s) {
  const bool is_double = i.type.family == Type::F64, is_wide = i.type.bits == 64;
  if (is_named(s, {"mov", "cvta", "ret"})) return FOLDED;
  if (is_named(s, {"bra", "brx", "call", "exit"})) return BRANCH;
  if (is_named(s, {"bar", "barrier", "mbarrier", "fence", "membar"})) return BARRIER;
  if (is_named(s, {"shfl", "vote", "match", "redux"})) return SHUFFLE;
  if (is_named(s, {"ex2", "lg2", "sin", "cos", "tanh", "rsqrt", "popc", "clz", "brev", "bfind"})) return SPECIAL;
  if (s.name() == "cvt" && s.has("f32") && !i.source.is_float() && i.source.bits == 32) return INTEGER;
  if (s.name() == "cvt") return i.type.is_float() != i.source.is_float() ? SPECIAL : i.type.is_float() ? FLOAT : FOLDED;
  if (is_named(s, {"div", "rem", "rcp", "sqrt"})) {
    if (i.type.is_float()) return is_double ? WIDE_DIVISION : s.has("approx") ? SPECIAL : FLOAT_DIVISION;
    return s.arguments[2].terms[0].kind == Term::NUMBER ? WIDE_INTEGER : is_wide ? WIDE_DIVISION : DIVISION;
  }
  if (i.type.is_float() && is_named(s, {"neg", "abs"})) return FOLDED;
  if (i.type.is_float() && is_named(s, {"fma", "mad", "add", "sub", "mul"})) return is_double ? DOUBLE : FLOAT;
  return is_wide ? WIDE_INTEGER : INTEGER;
}

Site site_of(const Instruction& i) {
  const Statement& s = *i.statement;
  const string name = s.name();
  Site site;
  site.has_result = has_result(s), site.is_read_only = s.has("nc");
  const auto access = [&](int address, int values, Class in_shared, Class in_global) {
    site.address = address, site.bytes = i.type.bytes() * i.operands[values].slots.size();
    site.kind = i.is_shared ? in_shared : in_global;
  };
  if (s.has("param")) site.kind = FOLDED;
  else if (name == "ld" && s.has("const") && s.arguments[1].terms[0].kind != Term::REGISTER) site.kind = CONSTANT_OPERAND;
  else if (name == "ld" || name == "ldu") access(1, 0, SHARED_LOAD, GLOBAL_LOAD);
  else if (s.has("bulk") || (s.has("async") && is_named(s, {"st", "red"}))) site.kind = BULK_COPY;
  else if (name == "st") access(0, 1, SHARED_STORE, GLOBAL_STORE);
  else if (name == "atom" || name == "red") access(1, 2, SHARED_ATOMIC, GLOBAL_ATOMIC);
  else if (name == "cp" && s.has("commit_group")) site.step = Site::COMMITS_COPIES;
  else if (name == "cp" && (s.has("wait_group") || s.has("wait_all"))) site.step = Site::WAITS_FOR_COPIES;
  else if (name == "cp" && s.has("global")) site.kind = ASYNC_COPY, site.address = 0, site.bypasses_l1 = s.has("cg");
  else if (name == "ldmatrix" || (name == "wmma" && s.has("load"))) site.kind = SHARED_LOAD;
  else if (name == "stmatrix" || (name == "wmma" && s.has("store"))) site.kind = SHARED_STORE;
  else if (i.details.size() == 3 && i.types.size() > 1) site.kind = MATRIX;
  else site.kind = class_of_arithmetic(i, s);
  site.is_short_skip = name == "bra" && i.target > i.site && i.target - i.site <= SHORT_SKIP;
  if (is_named(s, {"bar", "barrier"}) && !s.has("warp") && !s.has("arrive")) site.step = Site::SYNCS_BLOCK;
  return site;
}

// The remainders modulo 16 that a value can have, a bit for each.
using Remainders = u16;
constexpr Remainders ANY = 0xFFFF;

Remainders combine(Remainders left, Remainders right, u32 (*operation)(u32, u32)) {
  Remainders result = 0;
  FOR_LANES(a, left) FOR_LANES(b, right) result |= 1 << operation(a, b) % 16;
  return result;
}

Remainders remainders_of(const Term& term, const vector<Remainders>& known) {
  if (term.kind == Term::REGISTER) return known[term.index];
  return term.kind == Term::NUMBER || term.kind == Term::VARIABLE ? 1 << (term.value & 15) : ANY;
}

Remainders result_of(const Statement& s, const vector<Remainders>& known) {
  const auto operand = [&](int index) { return remainders_of(s.arguments[index].terms[0], known); };
  const auto add = [](u32 a, u32 b) { return a + b; };
  const auto multiply = [](u32 a, u32 b) { return a * b; };
  const string name = s.name();
  if (s.arguments[0].terms.size() > 1 || s.has("hi") || s.has("f32")) return ANY;
  if (name == "mov" || name == "cvt" || name == "cvta") return operand(1);
  if (name == "add") return combine(operand(1), operand(2), add);
  if (name == "sub") return combine(operand(1), operand(2), [](u32 a, u32 b) { return a - b; });
  if (name == "and") return combine(operand(1), operand(2), [](u32 a, u32 b) { return a & b; });
  if (name == "or") return combine(operand(1), operand(2), [](u32 a, u32 b) { return a | b; });
  if (name == "mul") return combine(operand(1), operand(2), multiply);
  if (name == "mad") return combine(combine(operand(1), operand(2), multiply), operand(3), add);
  if (name != "shl" || s.arguments[2].terms[0].kind != Term::NUMBER) return ANY;
  return combine(operand(1), 1 << (s.arguments[2].terms[0].value < 4 ? 1 << s.arguments[2].terms[0].value : 0), multiply);
}

vector<Remainders> find_remainders(const Function& function) {
  vector<Remainders> known(function.registers);
  for (bool grew = true; grew;) {
    grew = false;
    for (const Statement& s : function.body) {
      if (!has_result(s)) continue;
      for (const Term& term : s.arguments[0].terms) {
        if (term.kind != Term::REGISTER || known[term.index] == ANY) continue;
        const Remainders found = known[term.index] | result_of(s, known);
        grew |= found != known[term.index], known[term.index] = found;
      }
    }
  }
  return known;
}

// For each statement, those of its base address. Shared memory's follow from the arithmetic. A global pointer may be
// anything, unless a vector is accessed through it with no branch between.
vector<Remainders> find_alignments(const Function& function, const Site* sites) {
  const vector<Remainders> known = find_remainders(function);
  vector<Remainders> found(function.body.size(), ANY);
  std::map<u32, Remainders> proved;  // by register
  vector<std::pair<size_t, u32>> waiting;
  for (size_t index = 0; index <= found.size(); ++index) {
    if (index == found.size() || function.body[index].is_labelled || sites[index].kind == BRANCH) {
      for (const auto& [access, base] : waiting) found[access] = proved.count(base) ? proved[base] : ANY;
      proved.clear(), waiting.clear();
    }
    if (index == found.size() || sites[index].address < 0) continue;
    const Term& base = function.body[index].arguments[sites[index].address].terms[0];
    if (sites[index].kind < GLOBAL_LOAD) found[index] = base.kind == Term::REGISTER ? known[base.index] : 1;
    else if (base.kind == Term::REGISTER) {
      waiting.push_back({index, base.index});
      const Remainders aligned = sites[index].bytes == 16 ? 1 << (-base.value & 15) : 0x0101 << (-base.value & 7);
      if (sites[index].bytes >= 8) proved.try_emplace(base.index, ANY).first->second &= aligned;
    }
  }
  return found;
}

// Neighbouring words with one base, whose alignment can be proved, become one access of 8 or 16 bytes.
void merge_accesses(const vector<Statement>& body, Site* sites, const vector<Remainders>& alignments, Class load, Class store) {
  std::map<std::tuple<Term::Kind, u32, i64>, std::map<u32, Site*>> vectors;  // by base and 16 bytes, then by place in those
  const auto merge = [&] {
    for (auto& [key, words] : vectors) {
      const u32 width = words.size() == 4 || (words.size() == 3 && words.begin()->second->kind == load) ? 16 : 8;
      Site* leaders[2] = {};
      for (auto& [place, site] : words)
        if (Site*& leader = leaders[place / width]) leader->bytes = width, site->kind = FOLDED, site->address = -1;
        else leader = site;
    }
    vectors.clear();
  };
  Class last = CLASSES;
  for (size_t index = 0; index < body.size(); ++index) {
    Site& site = sites[index];
    const Statement& s = body[index];
    const bool is_access = site.kind == load || site.kind == store;
    if (s.is_labelled || site.kind == BRANCH || site.kind == BARRIER || (is_access && site.kind != last)) merge();
    if (is_access) last = site.kind;
    if (!is_access || site.bytes != 4 || s.has("volatile") || s.guard.kind == Term::REGISTER) continue;
    const Term& base = s.arguments[site.address].terms[0];
    const Remainders remainders = alignments[index];
    const bool is_exact = __builtin_popcount(remainders) == 1;
    if (!remainders || (!is_exact && remainders != 0x0101 && remainders != 0x1010)) continue;
    const i64 offset = base.value + __builtin_ctz(remainders), span = is_exact ? 16 : 8;
    vectors[{base.kind, base.index, offset & -span}].emplace(offset & (span - 1), &site);
  }
  merge();
}

}  // namespace

vector<Site> classify(const Program& program) {
  vector<Site> sites;
  for (const Instruction& i : program.code) sites.push_back(site_of(i));
  for (const auto& entry : program.routines) {
    const Function& function = *entry.second.function;
    Site* const own = sites.data() + entry.second.entry;
    const vector<Remainders> alignments = find_alignments(function, own);
    merge_accesses(function.body, own, alignments, SHARED_LOAD, SHARED_STORE);
    merge_accesses(function.body, own, alignments, GLOBAL_LOAD, GLOBAL_STORE);
  }
  return sites;
}
