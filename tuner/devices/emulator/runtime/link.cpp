// Turns a kernel's statements, and those of the functions that it calls, into instructions that can run.
#include <cxxabi.h>
#include <stdlib.h>

#include "dataflow.h"
#include "undefined.h"

int which(const Statement& statement, std::initializer_list<const char*> modifiers) {
  for (size_t index = 0; index < modifiers.size(); ++index)
    if (statement.has(modifiers.begin()[index])) return index;
  return -1;
}

void not_emulated(Warp&, const Instruction& i, Lanes) {
  string what = "the instruction " + i.statement->opcode;
  for (const Argument& argument : i.statement->arguments)
    for (const Term& term : argument.terms)
      if (term.kind == Term::NAME && term.name != "_") what += " " + term.name;
  throw Fault{EMU_NOT_CHECKED, format("The emulator lacks %s, at %s, so the kernel was not checked. Use a GPU.", what.c_str(), place_of(i).c_str())};
}

// For an array, `int [4]::tile`, or a kernel's `scan(float*)::tile`, this is `tile`.
string name_in_source(const string& symbol) {
  char* demangled = abi::__cxa_demangle(symbol.substr(0, symbol.find("_$_")).c_str(), nullptr, nullptr, nullptr);
  const string name = symbol.rfind("_Z", 0) == 0 && demangled ? demangled : symbol;
  free(demangled);
  return name.substr(name.rfind(':') + 1);
}

u64 Module::address_of(const Term& term) const {
  if (term.kind == Term::VARIABLE) return variables[term.index]->address + term.value;
  const Function* function = ptx.find(term.name);
  return term.kind != Term::NAME ? term.value : function ? FUNCTION_WINDOW + (function - ptx.functions.data()) : 0;
}

namespace {

class Linker {
 public:
  explicit Linker(Module& module) : module(module) {}

  Program link(const Function& kernel) {
    needed.push_back(&kernel);
    for (size_t index = 0; index < needed.size(); ++index) find_callees(*needed[index]);
    lay_out_shared();
    for (const Function* function : needed) add(*function);
    return std::move(program);
  }

 private:
  Module& module;
  Program program;
  vector<const Function*> needed;
  std::map<u32, u64> shared;  // each variable's address
  vector<u32> slot_of;        // for the current function's registers
  bool has_descriptors = false, uses_reserved = false;

  void need(const Function* function) {
    for (const Function* known : needed)
      if (known == function) return;
    if (function && !function->is_kernel) needed.push_back(function);
  }

  void find_callees(const Function& function) {
    for (const Statement& s : function.body) {
      has_descriptors |= s.has("mma_async");
      for (const Argument& argument : s.arguments)
        for (const Term& term : argument.terms) {
          if (term.kind == Term::VARIABLE && !module.variables[term.index]) shared[term.index];
          if (term.kind == Term::NAME) need(module.ptx.find(term.name)), uses_reserved |= term.name.rfind("%reserved_smem", 0) == 0;
          if (term.kind == Term::REGISTER && s.name() == "call")
            for (const Function& any : module.ptx.functions) need(&any);
        }
    }
  }

  // Arrays lie far apart, so that an overrun lands on nothing, unless wgmma's short addresses must reach them.
  void lay_out_shared() {
    const u64 gap = has_descriptors ? 0 : shared.size() < 30 ? 1 << 19 : 1 << 13;
    u64 end = 1024, gaps = 0, dynamic_alignment = 16;
    string dynamic_name;
    const auto place = [&](const string& name, u64 bytes, u64 alignment) {
      end = (end + alignment - 1) / alignment * alignment + bytes;
      program.shared.push_back({Region::SHARED, name, end - bytes + (gaps += gap), bytes, nullptr, 0, {}});
      return program.shared.back().address;
    };
    if (uses_reserved) program.shared.push_back({Region::SHARED, "reserved shared memory", 0, 1024, nullptr, 0, {}});
    for (auto& [index, address] : shared) {
      const Variable& variable = module.ptx.variables[index];
      const u64 alignment = variable.alignment > 16 ? variable.alignment : 16;
      if (variable.bytes) address = place(name_in_source(variable.name), variable.bytes, alignment);
      else dynamic_name += (dynamic_name.empty() ? "" : " or ") + name_in_source(variable.name);
      if (!variable.bytes && alignment > dynamic_alignment) dynamic_alignment = alignment;
      program.static_shared_bytes += variable.bytes;
    }
    const u64 dynamic = place(dynamic_name.empty() ? "dynamic shared memory" : dynamic_name, 0, dynamic_alignment);
    for (auto& [index, address] : shared)
      if (!module.ptx.variables[index].bytes) address = dynamic;
  }

  // PTX never reuses a register. Those that live within one run of statements share slots, to stay in the cache.
  void assign_slots(const Function& function) {
    struct Life { int run = -1; size_t last = 0; bool is_short = false; };
    vector<Life> lives(function.registers);
    int run = 0;
    for (size_t index = 0; index < function.body.size(); ++index) {
      const Statement& s = function.body[index];
      run += s.is_labelled;
      for_registers(s, [&](u32 number, bool is_result) {
        Life& life = lives[number];
        if (life.run < 0) life.run = run, life.is_short = is_result && s.guard.kind != Term::REGISTER;
        life.is_short &= life.run == run, life.last = index;
      });
    }
    slot_of.assign(function.registers, ZERO);
    vector<u32> spare;
    for (size_t index = 0; index < function.body.size(); ++index) {
      for_registers(function.body[index], [&](u32 number, bool) {
        if (slot_of[number]) return;
        if (!lives[number].is_short) program.unset_slots.push_back(slot_of[number] = program.slots++);
        else if (spare.empty()) slot_of[number] = program.slots++;
        else slot_of[number] = spare.back(), spare.pop_back();
      });
      for_registers(function.body[index], [&](u32 number, bool) {
        if (lives[number].is_short && lives[number].last == index) spare.push_back(slot_of[number]), lives[number].is_short = false;
      });
    }
  }

  template <class Key> u32 intern(std::map<Key, u32>& slots, const Key& key) {
    u32& slot = slots[key];
    return slot ? slot : slot = program.slots++;
  }

  u32 slot_for(const Term& term, Type type) {
    switch (term.kind) {
      case Term::REGISTER: return slot_of[term.index];
      case Term::IN_FRAME: return FRAME;
      case Term::PARAMETER: return intern(program.numbers, PARAMETER_WINDOW + term.value);
      case Term::FLOAT: return intern(program.numbers, type.family == Type::F64 ? bits_of(double(as<float>(term.value))) : u64(term.value));
      case Term::DOUBLE: return intern(program.numbers, type.family == Type::F32 ? bits_of(float(as<double>(term.value))) : u64(term.value));
      case Term::VARIABLE:
        if (!module.variables[term.index]) return intern(program.shared_addresses, shared[term.index] + term.value);
        break;
      case Term::NAME:
        if (term.name == "_") return DROPPED;
        if (is_special(term.name)) return intern(program.specials, term.name);
      default: break;
    }
    return intern(program.numbers, module.address_of(term));
  }

  void add(const Function& function) {
    Routine routine{&function, u32(program.code.size()), program.slots, 0};
    assign_slots(function);
    routine.slots = program.slots - routine.first_slot;
    const vector<Purpose> purposes = find_purposes(function);
    for (size_t index = 0; index < function.body.size(); ++index) {
      Instruction& i = program.code.emplace_back();
      i.site = program.code.size() - 1, i.target = routine.entry;
      i.polls = purposes[index].polls, i.is_ticket = purposes[index].is_ticket;
      decode(i, function.body[index]), find_flow(i, slot_of);
    }
    defer_speculated_loads(program, function, routine.entry);
    if (has_descriptors) guard_accumulators(program, function, routine.entry);
    program.routines[FUNCTION_WINDOW + (&function - module.ptx.functions.data())] = routine;
  }

  void decode(Instruction& i, const Statement& s) {
    const vector<Type> types = types_of(s);
    const string name = s.name();
    i.statement = &s;
    if (!types.empty()) i.type = types.front(), i.source = types.back();
    if (s.guard.kind == Term::REGISTER) i.guard = slot_of[s.guard.index], i.guard_negated = s.guard.negated;
    i.is_shared = s.has("shared"), i.flushes = s.has("ftz"), i.saturates = s.has("sat"), i.relu = s.has("relu");
    i.releases = s.has("release") || s.has("acq_rel"), i.is_block_scoped = s.has("cta");
    const int rounding = which(s, {"rn", "rz", "rm", "rp", "rna", "rni", "rzi", "rmi", "rpi"});
    i.rounding = Rounding(rounding < 0 ? 0 : rounding % 5);
    bool is_understood = i.type.bits <= 64;
    u32* const firsts[] = {&i.d, &i.a, &i.b, &i.c, &i.e};
    for (const Argument& argument : s.arguments) {
      Operand& operand = i.operands.emplace_back();
      for (const Term& term : argument.terms) {
        const bool is_offset = term.kind == Term::REGISTER || term.kind == Term::IN_FRAME;
        if (operand.slots.empty()) operand.offset = is_offset ? term.value : 0, operand.negated = term.negated;
        operand.slots.push_back(slot_for(term, i.source));
        is_understood &= term.kind != Term::NAME || name == "call" || term.name == "_" || is_special(term.name) || is_clock(term.name) || module.ptx.find(term.name);
        if (term.kind == Term::VARIABLE && !module.variables[term.index] && argument.bracket == '[') i.is_shared = true;
      }
      if (i.operands.size() <= 5 && !operand.slots.empty()) *firsts[i.operands.size() - 1] = operand[0];
    }
    for (Decoder* decoder : {decode_control, decode_memory, decode_float, decode_integer, decode_barrier, decode_warp,
                             decode_tensor_copy, decode_asynchronous, decode_matrix, decode_warpgroup})
      if (is_understood && !i.run && !i.scalar) decoder(i, s, name);
    if (!i.run) i.run = i.scalar ? run_scalar : not_emulated;
  }
};

}  // namespace

Program link(Module& module, const Function& kernel) { return Linker(module).link(kernel); }
