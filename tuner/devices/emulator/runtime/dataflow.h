// Follows values through a function's registers, to learn what a load is for.
#pragma once
#include "machine.h"

bool is_one_of(const string& name, std::initializer_list<const char*> names);
// Whether the first argument is written, and not read.
bool has_result(const Statement&);

// Calls `visit(register, is_result)`, with the result last.
template <class Visit> void for_registers(const Statement& s, Visit visit) {
  const bool has_one = has_result(s);
  if (s.guard.kind == Term::REGISTER) visit(s.guard.index, false);
  for (size_t index = s.arguments.size(); index--;)
    for (const Term& term : s.arguments[index].terms)
      if (term.kind == Term::REGISTER) visit(term.index, index == 0 && has_one);
}

// A poll reads a flag that a thread waits for, or what a compare-and-swap will expect.
// A ticket is an atomic that tells a thread its turn, such as that it is the last.
struct Purpose { bool polls = false, is_ticket = false; };
vector<Purpose> find_purposes(const Function&);  // of each statement
void defer_speculated_loads(Program&, const Function&, u32 entry);
