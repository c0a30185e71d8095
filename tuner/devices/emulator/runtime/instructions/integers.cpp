// Integer arithmetic, logic and moves.
#include "../machine.h"

void keep_lanes(u64* to, const u64* from, Lanes lanes) {
  for (u64 lane = 0; lane < 32; ++lane) to[lane] = u64(lanes) >> lane & 1 ? from[lane] : to[lane];
}

void run_scalar(Warp& warp, const Instruction& i, Lanes lanes) {
  u64* d = warp[i.d];
  const u64 *a = warp[i.a], *b = warp[i.b], *c = warp[i.c], *e = warp[i.e];
  FOR_LANES(lane, lanes) d[lane] = i.scalar(i, a[lane], b[lane], c[lane], e[lane]);
}

namespace {

using Wide = __int128;
enum Part { LOW, HIGH, WIDE };

Wide exact(Type type, u64 bits) { return type.is_signed() ? Wide(type.extend(bits)) : Wide(bits & type.mask()); }
u64 low_bits(u64 count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }

u64 clamp(Type type, Wide value) {
  const Wide highest = type.mask() >> type.is_signed(), lowest = type.is_signed() ? -highest - 1 : 0;
  return value < lowest ? lowest : value > highest ? highest : value;
}

u64 product(const Instruction& i, u64 a, u64 b) {
  const Type type{i.type.family, u8(i.option ? 24 : i.type.bits)};
  return __uint128_t(exact(type, a)) * exact(type, b) >> (i.mode != HIGH ? 0 : i.option ? 16 : type.bits);
}

void divide(Warp& warp, const Instruction& i, Lanes lanes) {
  FOR_LANES(lane, lanes) {
    const i64 a = i.type.extend(warp[i.a][lane]), b = i.type.extend(warp[i.b][lane]);
    if (!b) fail(warp, lane, EMU_CRASH, "divides an integer by zero at " + place_of(i) + ".");
    const u64 quotient = !i.type.is_signed() ? u64(a) / u64(b) : b == -1 ? -u64(a) : a / b;
    warp[i.d][lane] = i.mode ? a - quotient * b : quotient;
  }
}

// add.cc, subc, madc and the like.
void with_carry(Warp& warp, const Instruction& i, Lanes lanes) {
  const string name = i.statement->name();
  const bool sets_carry = i.statement->has("cc");
  FOR_LANES(lane, lanes) {
    bool& carry = warp.threads[lane].carry;
    const u64 a = warp[i.a][lane], b = warp[i.b][lane], mask = i.type.mask();
    const Wide first = (name[0] == 'm' ? product(i, a, b) : a) & mask;
    const Wide second = Wide((name[0] == 'm' ? warp[i.c][lane] : b) & mask) + (name.size() == 4 && carry);
    const Wide sum = name[0] == 's' ? first - second : first + second;
    warp[i.d][lane] = sum;
    if (sets_carry) carry = sum >> i.type.bits != 0;
  }
}

// Also for pairs of 16-bit numbers.
u64 add_min_or_max(const Instruction& i, u64 a, u64 b, u64, u64) {
  u64 result = 0;
  for (int shift = 0; shift < i.type.bits * i.type.count; shift += i.type.bits) {
    const Wide x = exact(i.type, a >> shift), y = exact(i.type, b >> shift);
    const Wide value = i.mode == 0 ? x + y : (x < y) == (i.mode == 1) ? x : y;
    result |= (i.relu && value < 0 ? 0 : value & i.type.mask()) << shift;
  }
  return result;
}

u64 extract_field(const Instruction& i, u64 a, u64 b, u64 c, u64) {
  const u64 start = b & 255, length = c & 255, bits = i.type.bits;
  const u64 kept = start >= bits ? 0 : start + length > bits ? bits - start : length;
  const bool sign = i.type.is_signed() && length && a >> (start + length > bits ? bits - 1 : start + length - 1) & 1;
  return (kept ? a >> start & low_bits(kept) : 0) | (sign ? ~low_bits(kept) : 0);
}

u64 insert_field(const Instruction&, u64 a, u64 b, u64 c, u64 e) {
  if ((c & 255) >= 64) return b;
  const u64 field = low_bits(e & 255) << (c & 255);
  return (b & ~field) | (a << (c & 255) & field);
}

u64 find_highest(const Instruction& i, u64 a, u64, u64, u64) {
  const u64 bits = (i.type.is_signed() && i.type.extend(a) < 0 ? ~a : a) & i.type.mask();
  const u64 place = bits ? 63 - __builtin_clzll(bits) : ~0u;
  return bits && i.mode ? i.type.bits - 1 - place : place;
}

u64 find_nth(const Instruction&, u64 mask, u64 base, u64 offset, u64) {
  int left = int(offset) < 0 ? -int(offset) : int(offset);
  if (!left) return mask >> (base & 31) & 1 ? base : ~0u;
  for (u32 place = base; place < 32; place += int(offset) < 0 ? -1 : 1)
    if (mask >> place & 1 && !--left) return place;
  return ~0u;
}

u64 reverse(const Instruction& i, u64 a, u64, u64, u64) {
  u64 result = 0;
  for (int bit = 0; bit < i.type.bits; ++bit) result = result << 1 | (a >> bit & 1);
  return result;
}

u64 permute(const Instruction&, u64 a, u64 b, u64 c, u64) {
  const u64 bytes = b << 32 | u32(a);
  u64 result = 0;
  for (int index = 0; index < 4; ++index, c >>= 4) {
    const u8 byte = bytes >> 8 * (c & 7);
    result |= u64(c & 8 ? u8(int8_t(byte) >> 7) : byte) << 8 * index;
  }
  return result;
}

u64 look_up_logic(const Instruction&, u64 a, u64 b, u64 c, u64 table) {
  u64 result = 0;
  for (int row = 0; row < 8; ++row)
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

u64 funnel_shift(const Instruction& i, u64 a, u64 b, u64 c, u64) {
  const u64 both = b << 32 | u32(a), count = !i.option ? c & 31 : u32(c) > 32 ? 32 : u32(c);
  return i.mode ? both >> count : both << count >> 32;
}

u64 dot_product(const Instruction& i, u64 a, u64 b, u64 c, u64) {
  const Type left{i.type.family, u8(32 / i.option)}, right{i.source.family, 8};
  for (int index = 0; index < i.option; ++index) c += left.extend(a >> left.bits * index) * right.extend(b >> 8 * (index + 2 * (i.mode == HIGH)));
  return c;
}

u64 byte_differences(const Instruction& i, u64 a, u64 b, u64 c, u64) {
  u64 result = i.mode ? c : 0;
  for (int shift = 0; shift < 32; shift += 8) result += u64(__builtin_abs(u8(a >> shift) - u8(b >> shift))) << (i.mode ? 0 : shift);
  return result;
}

void pack(Warp& warp, const Instruction& i, Lanes lanes) {
  const vector<u32>& parts = i.operands[1].slots;
  const u32 width = i.type.bits / parts.size();
  FOR_LANES(lane, lanes) {
    u64 whole = 0;
    for (size_t index = 0; index < parts.size(); ++index) whole |= (warp[parts[index]][lane] & low_bits(width)) << width * index;
    warp[i.d][lane] = whole;
  }
}

void unpack(Warp& warp, const Instruction& i, Lanes lanes) {
  const vector<u32>& parts = i.operands[0].slots;
  const u32 width = i.type.bits / parts.size();
  FOR_LANES(lane, lanes)
    for (size_t index = 0; index < parts.size(); ++index) warp[parts[index]][lane] = warp[i.a][lane] >> width * index;
}

// The common 32-bit and 64-bit forms.
Handler vectorized(const Instruction& i, const string& name) {
  const bool is_32 = i.type.bits == 32, is_signed = i.type.is_signed();
  if (name == "mov") return i.operands[0].slots.size() > 1 ? unpack : i.operands[1].slots.size() > 1 ? pack : LANEWISE(u64, a);
  if (name == "selp") return LANEWISE(u64, c & 1 ? a : b);
  if (i.saturates || i.relu || i.type.count > 1 || i.type.is_float()) return nullptr;
  if (name == "add") return LANEWISE(u64, a + b);
  if (name == "sub") return LANEWISE(u64, a - b);
  if (name == "neg") return LANEWISE(u64, -a);
  if (name == "and") return LANEWISE(u64, a & b);
  if (name == "or") return LANEWISE(u64, a | b);
  if (name == "xor") return LANEWISE(u64, a ^ b);
  if (name == "not") return LANEWISE(u64, ~a);
  if (name == "shl") return LANEWISE(u64, u32(b) < 64 ? a << (b & 63) : 0);
  if (name == "shr" && is_32) return is_signed ? LANEWISE(int, a >> (u32(b) < 31 ? b : 31)) : LANEWISE(u32, b < 32 ? a >> (b & 31) : 0);
  if ((name == "mul" || name == "mad") && i.mode == LOW) return LANEWISE(u64, a * b + c);
  if ((name == "mul" || name == "mad") && i.mode == WIDE && is_32)
    return is_signed ? LANEWISE(u64, i64(int(a)) * int(b) + c) : LANEWISE(u64, u64(u32(a)) * u32(b) + c);
  if (name == "mul" && i.mode == HIGH && is_32) return is_signed ? LANEWISE(int, i64(a) * b >> 32) : LANEWISE(u32, u64(a) * b >> 32);
  if (name == "min" && is_32 && is_signed) return LANEWISE(int, a < b ? a : b);
  if (name == "max" && is_32 && is_signed) return LANEWISE(int, a > b ? a : b);
  if (name == "cvt" && i.source.bits == 32 && i.type.bits == 64) return i.source.is_signed() ? LANEWISE(int, i64(a)) : LANEWISE(u32, a);
  if (name == "cvt" && i.source.bits == 64 && is_32) return is_signed ? LANEWISE(int, i64(a)) : LANEWISE(u32, a);
  return nullptr;
}

Scalar one_by_one(Instruction& i, const Statement& s, const string& name) {
  if (name == "slct") return i.source.is_float() ? SCALAR(as<float>(i.flushes ? flush_subnormal(i.source, c) : c) >= 0 ? a : b) : SCALAR(int(c) >= 0 ? a : b);
  if (i.type.is_float() || i.source.is_float()) return nullptr;
  if (name == "cvt" && !s.has("pack")) return SCALAR(i.type.extend(i.saturates ? clamp(i.type, exact(i.source, a)) : i.source.extend(a)));
  if (name == "add" && i.saturates) return SCALAR(clamp(i.type, exact(i.type, a) + exact(i.type, b)));
  if (name == "sub" && i.saturates) return SCALAR(clamp(i.type, exact(i.type, a) - exact(i.type, b)));
  if (name == "add" || name == "min" || name == "max") return i.mode = name == "add" ? 0 : name == "min" ? 1 : 2, add_min_or_max;
  if (name == "mul" || name == "mad" || name == "mul24" || name == "mad24") {
    i.option = name.size() > 3;
    return i.saturates ? SCALAR(clamp(i.type, exact(i.type, product(i, a, b)) + exact(i.type, c))) : SCALAR(product(i, a, b) + c);
  }
  if (name == "abs") return SCALAR(i.type.extend(a) < 0 ? -a : a);
  if (name == "sad") return SCALAR(c + (exact(i.type, a) < exact(i.type, b) ? b - a : a - b));
  if (name == "shr") return SCALAR(exact(i.type, a) >> (u32(b) < 64 ? u32(b) : 64));
  if (name == "cnot") return SCALAR(!(a & i.type.mask()));
  if (name == "popc") return SCALAR(__builtin_popcountll(a & i.type.mask()));
  if (name == "clz") return SCALAR(a & i.type.mask() ? __builtin_clzll(a << (64 - i.type.bits)) : i.type.bits);
  if (name == "bfind") return i.mode = s.has("shiftamt"), find_highest;
  if (name == "fns") return find_nth;
  if (name == "brev") return reverse;
  if (name == "bfe") return extract_field;
  if (name == "bfi") return insert_field;
  if (name == "bmsk") return s.has("wrap") ? SCALAR(low_bits(b & 31) << (a & 31)) : SCALAR(u32(a) > 31 ? 0 : low_bits(u32(b)) << u32(a));
  if (name == "szext") return i.mode = s.has("clamp"), SCALAR(extract_field(i, a, 0, i.mode && u32(b) > 31 ? 32 : b & 31, 0));
  if (name == "prmt" && s.modifiers().size() == 1) return permute;
  if (name == "lop3" && s.modifiers().size() == 1) return look_up_logic;
  if (name == "shf") return i.mode = s.has("r"), i.option = s.has("clamp"), funnel_shift;
  if (name == "dp4a" || name == "dp2a") return i.option = name[2] - '0', dot_product;
  if (name == "vabsdiff4" && !s.has("s32")) return i.mode = s.has("add"), byte_differences;
  return nullptr;
}

}  // namespace

void decode_integer(Instruction& i, const Statement& s, const string& name) {
  if (!i.type.family) return;
  i.mode = s.has("hi") ? HIGH : s.has("wide") ? WIDE : LOW;
  if (s.has("cc") || name == "addc" || name == "subc" || name == "madc") i.run = with_carry;
  else if ((name == "div" || name == "rem") && !i.type.is_float()) i.run = divide, i.mode = name == "rem";
  else if (name == "cvt" && i.source.is_float()) return;
  else if (!(i.run = vectorized(i, name))) i.scalar = one_by_one(i, s, name);
}
