// A module of PTX, parsed, with every name resolved.
#pragma once
#include <stdint.h>

#include <string>
#include <vector>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i64 = int64_t;
using std::string;
using std::vector;

// Ends a load or a launch. `result` is an EmuResult.
struct Fault { int result; string message; };
string format(const char* pattern, ...) __attribute__((format(printf, 1, 2)));

struct Term {
  enum Kind : u8 { NUMBER, FLOAT, DOUBLE, REGISTER, VARIABLE, IN_FRAME, PARAMETER, LABEL, NAME } kind = NUMBER;
  bool negated = false;  // !%p
  u32 index = 0;         // of the register, the variable, or the label's statement
  i64 value = 0;         // a number's bits, or an offset
  string name;           // of a function or a special register; _ for a result that is dropped
  bool is_predicate = false;
};

struct Argument {
  char bracket = 0;  // one of { [ ( or none
  vector<Term> terms;
};

struct Position {
  u32 file = 0, line = 0, column = 0;
  bool operator==(const Position& other) const {
    return file == other.file && line == other.line && column == other.column;
  }
};

struct Statement {
  string opcode;  // with its modifiers, as in ld.global.f32
  Term guard;     // a REGISTER, if there is one
  vector<Argument> arguments;
  Position position;  // in the user's code, where the instruction comes from one of CUDA's headers
  bool is_labelled = false, is_placed = true;  // the compiler's own loops have no line, and get the last one

  string name() const { return opcode.substr(0, opcode.find('.')); }
  bool has(const char* modifier) const;
  vector<string> modifiers() const;
};

struct Variable {
  enum Space { GLOBAL, CONSTANT, SHARED } space = GLOBAL;
  string name;
  u64 bytes = 0;  // 0 for dynamic shared memory
  u32 alignment = 1, item_bytes = 1;
  vector<Term> initial;
};

struct Function {
  string name;
  bool is_kernel = false, is_defined = false;
  // A kernel's parameters lie in a buffer of their own, and other functions' in their frame.
  vector<u32> offsets, sizes;
  u32 parameter_bytes = 0, result_offset = 0, result_bytes = 0;
  u32 frame_bytes = 0, registers = 0;
  u32 max_threads = 1024, cluster[3] = {1, 1, 1};
  vector<Statement> body;
};

struct Ptx {
  vector<string> files;
  vector<Variable> variables;
  vector<Function> functions;

  const Function* find(const string& name) const;
};

Ptx parse(const char* text);
