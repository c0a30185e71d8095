// Counts what a few clusters of a launch execute. docs/predicting.md gives the rules.
#pragma once
#include "machine.h"

enum Class : u8 {
  FOLDED, FLOAT, DOUBLE, INTEGER, WIDE_INTEGER, DIVISION, WIDE_DIVISION, FLOAT_DIVISION, SPECIAL, SHUFFLE, MATRIX, BRANCH,
  BARRIER, CONSTANT_OPERAND, CONSTANT_LOAD, LOCAL, SHARED_LOAD, SHARED_STORE, SHARED_ATOMIC, GLOBAL_LOAD, GLOBAL_STORE,
  GLOBAL_ATOMIC, ASYNC_COPY, BULK_COPY, CLASSES
};

// What an instruction of PTX is likely to become in machine code.
struct Site {
  Class kind = INTEGER;  // an access through a generic pointer is GLOBAL until it runs
  enum Step : u8 { PLAIN, COMMITS_COPIES, WAITS_FOR_COPIES, SYNCS_BLOCK } step = PLAIN;
  int address = -1;  // the operand, where each lane has an address of its own
  u32 bytes = 0;     // of each lane's access
  bool has_result = false, is_read_only = false, bypasses_l1 = false;
  bool is_short_skip = false;  // a branch that becomes a predicate, so that loads can move across it
};
vector<Site> classify(const Program&);

string count_grid();  // JSON
void run_counted(Warp&, const Instruction&, Lanes);
void count_touch(const Instruction&, u64 address, u64 bytes);
