// Loads, stores, atomics and fences.
#include <math.h>

#include "../undefined.h"

namespace {

// Neighbouring lanes mostly share an array, so it is looked up again only when one leaves it.
struct Cursor {
  Warp& warp;
  const Instruction& i;
  const Operand& operand;
  u32 bytes;
  Region* region = nullptr;
  u64 address = 0;

  char* seek(int lane) {
    address = address_in(warp, lane, operand, i.is_shared);
    if (!region || !region->holds(address, bytes) || address & (bytes - 1)) {
      if (is_local(address) && !(address & (bytes - 1))) return region = nullptr, local_storage(warp, lane, i, address, bytes, i.kind);
      region = &locate(warp, lane, i, address, bytes, bytes, i.kind);
    }
    return region->storage + (address - region->address);
  }
  bool is_watched() const { return region && region->space <= Region::SHARED; }
  void poll() const {
    if (i.polls && region) warp.polled = &i, launch.polled_global |= region->space != Region::SHARED;
  }
  void wrote(int lane) const { warp.wrote_output |= Lanes(region->space == Region::GLOBAL) << lane; }
};

template <class T> void load_lane_by_lane(Warp& warp, const Instruction& i, Lanes lanes) {
  const vector<u32>& slots = i.operands[0].slots;
  const u32 count = slots.size();
  Cursor cursor{warp, i, i.operands[1], u32(sizeof(T) * count)};
  const char* acquired = nullptr;
  FOR_LANES(lane, lanes) {
    const char* from = cursor.seek(lane);
    if (cursor.is_watched() && i.unused_elements) {
      FOR_LANES(index, ~i.unused_elements & ((1 << count) - 1)) record(warp, lane, i, *cursor.region, cursor.address + index * sizeof(T), sizeof(T), READ);
    } else if (cursor.is_watched() && !i.is_speculated) {
      record(warp, lane, i, *cursor.region, cursor.address, cursor.bytes, i.kind);
      if (i.kind == STRONG_READ && from != acquired) acquire(warp, acquired = from);
    }
    T value = 0;
    for (u32 index = count; index--;) {
      memcpy(&value, from + index * sizeof(T), sizeof(T)), warp[slots[index]][lane] = value;
      if (looks_unset(value) && is_undefined(warp, lane, i, cursor.region, cursor.address + index * sizeof(T), from + index * sizeof(T), sizeof(T)))
        set_marks(warp, slots[index], 1u << lane, {ALL_LANES, i.site});
    }
    if (sizeof(T) >= 4 && !cursor.region && u32(value) == u32(UNSET_LOCAL)) note_unset(warp, lane, i, nullptr, cursor.address);
  }
  cursor.poll();
}

// The array that holds every lane's aligned access, if one does. Idle lanes get the first lane's offset.
Region* common_region(Warp& warp, const Instruction& i, Lanes lanes, u64 bytes, u64* __restrict offsets) {
  const Operand& operand = i.operands[1];
  const u64 first = address_in(warp, __builtin_ctz(lanes), operand, i.is_shared);
  if (is_local(first)) return nullptr;
  Region& region = locate(warp, __builtin_ctz(lanes), i, first, bytes, bytes, i.kind);
  const u64 *bases = warp[operand[0]], offset = operand.offset, start = region.address, last = region.bytes - bytes;
  const u64 window = i.is_shared ? SHARED_WINDOW : 0, width = i.is_shared ? ~0u : ~0ull;
  u64 faults = 0;
  for (u64 lane = 0; lane < 32; ++lane) {
    const u64 address = u64(lanes) >> lane & 1 ? window + ((bases[lane] + offset) & width) : first;
    offsets[lane] = address - start;
    faults |= (address & (bytes - 1)) | (offsets[lane] | (last - offsets[lane])) >> 63;
  }
  return faults ? nullptr : &region;
}

// Most of a kernel's time is spent here, so the usual load is made for the whole warp at once.
template <class T> void load(Warp& warp, const Instruction& i, Lanes lanes) {
  const vector<u32>& slots = i.operands[0].slots;
  const u32 bytes = sizeof(T) * slots.size();
  u64 offsets[32];
  Region* region = i.kind == READ && !i.unused_elements ? common_region(warp, i, lanes, bytes, offsets) : nullptr;
  if (!region) return load_lane_by_lane<T>(warp, i, lanes);
  if (region->space <= Region::SHARED && !i.is_speculated) record_reads(warp, lanes, i, *region, offsets, bytes);
  for (size_t index = 0; index < slots.size(); ++index) {
    Register spare;
    u64* values = lanes == warp.alive ? warp[slots[index]] : spare.lane;
    const char* from = region->storage + index * sizeof(T);
#pragma GCC unroll 8
    for (int lane = 0; lane < 32; ++lane) {
      T value;
      memcpy(&value, from + offsets[lane], sizeof value), values[lane] = value;
      if (__builtin_expect(looks_unset(value), false) && lanes >> lane & 1 &&
          is_undefined(warp, lane, i, region, region->address + offsets[lane] + index * sizeof(T), from + offsets[lane], sizeof(T)))
        set_marks(warp, slots[index], 1u << lane, {ALL_LANES, i.site});
    }
    if (values == spare.lane) keep_lanes(warp[slots[index]], values, lanes);
  }
}

template <class T> void store(Warp& warp, const Instruction& i, Lanes lanes) {
  const vector<u32>& slots = i.operands[1].slots;
  Cursor cursor{warp, i, i.operands[0], u32(sizeof(T) * slots.size())};
  if (i.releases) fence(warp, lanes, i.is_block_scoped);
  FOR_LANES(lane, lanes) {
    T values[8];
    char* to = cursor.seek(lane);
    for (size_t index = 0; index < slots.size(); ++index) {
      values[index] = warp[slots[index]][lane];
      // A struct's padding is copied along with it, in a vector, and stays what it was.
      const bool is_padding = slots.size() > 1 && looks_unset(values[index]) && u32(values[index]) != EMU_UNDEFINED;
      if (const Mark mark = marks_of(warp, slots[index]); mark.lanes >> lane & 1 && !is_padding)
        values[index] = store_undefined(warp, lane, i, cursor.region, cursor.address + index * sizeof(T), mark);
    }
    if (cursor.region) {
      record(warp, lane, i, *cursor.region, cursor.address, cursor.bytes, i.kind, 0, values);
      if (i.kind == STRONG_WRITE) publish(warp, to, i.kind);
      cursor.wrote(lane), ++launch.progress;
    }
    for (size_t index = 0; index < slots.size(); ++index) memcpy(to + index * sizeof(T), values + index, sizeof(T));
  }
}

// Also red, which gets a first operand that is dropped.
void atomic(Warp& warp, const Instruction& i, Lanes lanes) {
  const size_t count = i.operands[2].slots.size(), size = i.type.bytes();
  Cursor cursor{warp, i, i.operands[1], u32(size * count)};
  const char* met = nullptr;
  if (i.releases) fence(warp, lanes, i.is_block_scoped);
  FOR_LANES(lane, lanes) {
    char* at = cursor.seek(lane);
    if (!cursor.region) fail(warp, lane, EMU_CRASH, "uses an atomic at " + place_of(i) + " on a local variable.");
    record(warp, lane, i, *cursor.region, cursor.address, cursor.bytes, ATOMIC);
    if (at != met) publish(warp, met = at, ATOMIC), i.d != DROPPED ? acquire(warp, at) : void();
    for (size_t index = 0; index < count; ++index, at += size) {
      u64 old = 0;
      memcpy(&old, at, size);
      u64 updated = i.scalar(i, old, warp[i.operands[2][index]][lane], warp[i.c][lane], cursor.region->space == Region::GLOBAL);
      const bool was_undefined = (size == 2 ? looks_unset(u16(old)) : looks_unset(old)) && is_undefined(warp, lane, i, cursor.region, cursor.address + index * size, at, size);
      Mark mark = marks_of(warp, i.operands[2][index]);
      if (was_undefined && !i.statement->has("exch") && !launch.is_counted) mark = {ALL_LANES, i.site};
      if (mark.lanes >> lane & 1) updated = store_undefined(warp, lane, i, cursor.region, cursor.address, mark);
      if (was_undefined && i.d != DROPPED) set_marks(warp, i.operands[0][index], 1u << lane, {ALL_LANES, i.site});
      launch.progress += memcmp(at, &updated, size) != 0;
      memcpy(at, &updated, size);
      if (i.d != DROPPED) warp[i.operands[0][index]][lane] = old;
    }
    cursor.wrote(lane);
  }
  cursor.poll();
}

u64 combine_floats(const Instruction& i, u64 old, u64 value, double (*combine)(double, double)) {
  u64 result = 0;
  for (int shift = 0; shift < i.type.bits * i.type.count; shift += i.type.bits)
    result |= round_to(i.type, combine(value_of(i.type, old >> shift), value_of(i.type, value >> shift))) << shift;
  return result;
}

u64 add_f32(const Instruction& i, u64 old, u64 value, u64, u64 is_global) {
  const auto flush = [&](u64 bits) { return is_global ? flush_subnormal(i.type, bits) : bits; };
  return flush(bits_of(as<float>(flush(old)) + as<float>(flush(value))));
}

bool is_less(Type type, u64 a, u64 b) { return type.is_signed() ? type.extend(a) < type.extend(b) : (a & type.mask()) < (b & type.mask()); }

Handler by_size(Type type, bool loads) {
  switch (type.bytes()) {
    case 1: return !loads ? store<u8> : type.is_signed() ? load<int8_t> : load<u8>;
    case 2: return !loads ? store<u16> : type.is_signed() ? load<int16_t> : load<u16>;
    case 4: return !loads ? store<u32> : type.is_signed() ? load<int32_t> : load<u32>;
    case 8: return !loads ? store<u64> : load<u64>;
    default: return nullptr;
  }
}

u64 is_in_space(const Instruction& i, u64 address, u64, u64, u64) {
  const Region* region = global_region(address);
  const bool is_constant = region && region->space == Region::CONSTANT, is_shared = address >> 56 == SHARED_WINDOW >> 56;
  const bool is_parameter = address >> 56 == PARAMETER_WINDOW >> 56;
  const bool answers[] = {is_shared, is_local(address), is_constant, is_parameter, !is_shared && !is_local(address) && !is_constant};
  return answers[i.mode];
}

}  // namespace

// Of the old value, the operand, the second operand, and whether the memory is global.
Scalar atomic_operation(const Statement& statement, Type type) {
  const int operation = which(statement, {"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"});
  if (operation < 0 || type.bits > 64) return nullptr;
  if (type.family == Type::F32 && operation == 0) return add_f32;
  if (type.is_float() && operation < 3)
    return (Scalar[]){SCALAR(combine_floats(i, a, b, [](double x, double y) { return x + y; })),
                      SCALAR(combine_floats(i, a, b, fmin)), SCALAR(combine_floats(i, a, b, fmax))}[operation];
  static const Scalar OPERATIONS[] = {
      SCALAR(a + b), SCALAR(is_less(i.type, b, a) ? b : a), SCALAR(is_less(i.type, a, b) ? b : a),
      SCALAR(a & b), SCALAR(a | b), SCALAR(a ^ b), SCALAR(b), SCALAR((a ^ b) & i.type.mask() ? a : c),
      SCALAR(u32(a) >= u32(b) ? 0 : a + 1), SCALAR(u32(a) == 0 || u32(a) > u32(b) ? b : a - 1)};
  return OPERATIONS[operation];
}

void decode_memory(Instruction& i, const Statement& s, const string& name) {
  const bool is_strong = which(s, {"relaxed", "acquire", "release"}) >= 0;
  if (name == "ld" || name == "ldu") {
    // Volatile is for flags. It does not make a plain reduction safe.
    i.kind = is_strong || i.polls ? STRONG_READ : READ;
    i.run = by_size(i.type, true);
  } else if (name == "st" && !s.has("async") && !s.has("bulk")) {
    i.kind = is_strong || s.has("volatile") ? STRONG_WRITE : WRITE;
    i.run = by_size(i.type, false);
  } else if (name == "atom" || (name == "red" && !s.has("async"))) {
    if (name == "red") i.operands.insert(i.operands.begin(), {{DROPPED}}), i.d = DROPPED;
    i.kind = ATOMIC;
    if ((i.scalar = atomic_operation(s, i.type))) i.run = atomic;
  } else if (name == "fence" && s.has("proxy")) {
    i.run = HANDLER { warp.block->proxy_fenced = warp.view.epoch = new_epoch(warp.view.agent); };
  } else if (name == "fence" || name == "membar") {
    i.run = HANDLER { fence(warp, lanes, i.is_block_scoped); };
  } else if (name == "cvta") {
    i.run = !i.is_shared ? LANEWISE(u64, a) : s.has("to") ? LANEWISE(u32, a) : LANEWISE(u32, SHARED_WINDOW + a);
  } else if (name == "isspacep") {
    i.mode = which(s, {"shared", "local", "const", "param", "global"}), i.scalar = is_in_space;
  } else if (name == "mapa") {
    i.scalar = SCALAR(in_block(a, u32(b)));
  } else if (name == "getctarank") {
    i.scalar = SCALAR(u32(a) >> 24);
  } else if (name == "prefetch" || name == "prefetchu" || name == "createpolicy" || name == "applypriority" || name == "discard") {
    i.run = HANDLER {};
  }
}
