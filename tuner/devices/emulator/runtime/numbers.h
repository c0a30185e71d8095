// PTX's types, and floating-point formats that C++ lacks.
#pragma once
#include <string.h>

#include "ptx.h"

enum Rounding : u8 { NEAREST, TO_ZERO, DOWN, UP, NEAREST_AWAY };

struct Type {
  enum Family : u8 { NONE, BITS, UNSIGNED, SIGNED, PREDICATE, F16, BF16, TF32, F32, F64, E4M3, E5M2 } family = NONE;
  u8 bits = 0, count = 1;  // f16x2 has 16 and 2

  bool is_float() const { return family >= F16; }
  bool is_signed() const { return family == SIGNED; }
  u32 bytes() const { return bits * count / 8; }
  u64 mask() const { return ~0ull >> (64 - bits); }
  // To 64 bits, by its sign or by zeros.
  i64 extend(u64 value) const { return is_signed() ? i64(value << (64 - bits)) >> (64 - bits) : value & mask(); }
};
Type type_named(const string& word);
vector<Type> types_of(const Statement&);

template <class T> inline T as(u64 bits) { return T(bits); }
template <> inline float as<float>(u64 bits) { return __builtin_bit_cast(float, u32(bits)); }
template <> inline double as<double>(u64 bits) { return __builtin_bit_cast(double, bits); }
template <class T> inline u64 bits_of(T value) { return value; }
inline u64 bits_of(float value) { return __builtin_bit_cast(u32, value); }
inline u64 bits_of(double value) { return __builtin_bit_cast(u64, value); }

inline float from_half(u32 bits) {
  const u32 sign = (bits & 0x8000) << 16, rest = (bits & 0x7fff) << 13;
  if (rest >= 0x7c00 << 13) return as<float>(sign | rest | 0x7f800000);
  return as<float>(sign | bits_of(as<float>(rest) * 0x1p112f));
}

// One element, exactly.
double value_of(Type, u64 bits);
// `is_finite` gives the largest number in place of an infinity.
u64 round_to(Type, long double value, Rounding = NEAREST, bool is_finite = false);
u64 flush_subnormal(Type, u64 bits);
