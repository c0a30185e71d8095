// Follows values that a card leaves undefined: those of memory that was never set, and of absent lanes.
//
// Right kernels compute with such values and then drop them, so only what reaches a result is a fault.
// A register has a mark for each lane. Memory needs none: it holds EMU_UNSET or EMU_UNDEFINED in their place.
#pragma once
#include "machine.h"

constexpr u32 UNSET_HALVES = 0x7FA57FA5;  // fills shared memory too. It is NaN in 16 bits and in 32

// A quick test that every such value passes.
template <class T> inline bool looks_unset(T value) {
  return sizeof(T) > 1 && (u32(value) >> (sizeof(T) > 2 ? 16 : 0) & 0xFFAF) == 0x7FA5;
}

void find_flow(Instruction&, const vector<u32>& slot_of);
// Runs an instruction of a warp that has marked registers.
void run_marked(Warp&, const Instruction&, Lanes);
void set_marks(Warp&, u32 slot, Lanes lanes, Mark);
inline Mark marks_of(const Warp& warp, u32 slot) { return warp.has_marks ? warp.marks[slot] : Mark{}; }

// Whether the bytes that a lane reads are unset or undefined. `region` is null for local memory.
bool is_undefined(Warp&, int lane, const Instruction&, const Region*, u64 address, const char* storage, u32 bytes);
// What goes to memory in place of a marked value.
u64 store_undefined(Warp&, int lane, const Instruction&, const Region*, u64 address, Mark);
