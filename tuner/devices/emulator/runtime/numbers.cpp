#include "numbers.h"

#include <math.h>

Type type_named(const string& word) {
  static const struct { const char* name; Type::Family family; u8 bits; } FLOATS[] = {
      {"f16", Type::F16, 16}, {"bf16", Type::BF16, 16}, {"tf32", Type::TF32, 32}, {"f32", Type::F32, 32},
      {"f64", Type::F64, 64}, {"e4m3", Type::E4M3, 8},  {"e5m2", Type::E5M2, 8},  {"pred", Type::PREDICATE, 1}};
  const bool is_pair = word.size() > 2 && word.substr(word.size() - 2) == "x2";
  const string element = word.substr(0, word.size() - 2 * is_pair);
  const u8 count = 1 + is_pair;
  for (const auto& known : FLOATS)
    if (element == known.name) return {known.family, known.bits, count};
  if (element.size() < 2 || element.find_first_not_of("0123456789", 1) != string::npos) return {};
  const auto family = word[0] == 'b' ? Type::BITS : word[0] == 'u' ? Type::UNSIGNED : word[0] == 's' ? Type::SIGNED : Type::NONE;
  return {family, u8(atoi(&word[1])), count};
}

vector<Type> types_of(const Statement& statement) {
  vector<Type> types;
  for (const string& word : statement.modifiers())
    if (const Type type = type_named(word); type.family) types.push_back(type);
  return types;
}

namespace {

struct Format { int exponent, fraction; };
constexpr Format FORMATS[] = {{5, 10}, {8, 7}, {8, 10}, {8, 23}, {11, 52}, {4, 3}, {5, 2}};  // from F16 on

}  // namespace

double value_of(Type type, u64 bits) {
  switch (type.family) {
    case Type::F16: return from_half(bits);
    case Type::BF16: return as<float>(bits << 16);
    case Type::TF32: return as<float>(bits & ~0x1fff);
    case Type::F32: return as<float>(bits);
    case Type::F64: return as<double>(bits);
    case Type::E5M2: return from_half(bits << 8);
    case Type::E4M3: return (bits & 0x7f) == 0x7f ? NAN : from_half((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
    default: return type.extend(bits);
  }
}

u64 round_to(Type type, long double value, Rounding rounding, bool is_finite) {
  if (rounding == NEAREST && !is_finite && value == value) {
    if (type.family == Type::F32) return bits_of(float(value));
    if (type.family == Type::F64) return bits_of(double(value));
  }
  const auto [exponent_bits, fraction] = FORMATS[type.family - Type::F16];
  const int padding = type.family == Type::TF32 ? 13 : 0, least = 2 - (1 << (exponent_bits - 1));
  const u64 sign = 1ull << (exponent_bits + fraction);
  if (value != value) return (sign - 1) << padding;
  const u64 infinity = type.family == Type::E4M3 ? sign - 1 : sign - (1ull << fraction);
  const bool negative = signbit(value), outward = rounding == (negative ? DOWN : UP);
  u64 bits = infinity - is_finite;
  if (!isinf(value)) {
    // The double is the value cut towards zero, and `is_inexact` says that something was cut.
    const double nearest = fabsl(value);
    const bool is_inexact = nearest != fabsl(value);
    const u64 cut = bits_of(nearest) - (nearest > fabsl(value));
    if (type.family == Type::F64) return (cut + (outward && is_inexact)) | (negative ? sign : 0);
    const int own = int(cut >> 52) - 1023, exponent = own < least ? least : own;
    const int dropped = 52 - fraction + exponent - own > 60 ? 60 : 52 - fraction + exponent - own;
    const u64 digits = (cut & ((1ull << 52) - 1)) | u64(cut >> 52 != 0) << 52 | is_inexact;
    const u64 rest = digits & ((1ull << dropped) - 1), half = 1ull << (dropped - 1);
    u64 whole = digits >> dropped;
    whole += rounding == NEAREST ? rest + (whole & 1) > half : rounding == NEAREST_AWAY ? rest >= half : outward && rest;
    bits = exponent > 1 - least + (type.family == Type::E4M3) ? infinity : (u64(exponent - least) << fraction) + whole;
    if (bits >= infinity) bits = infinity - (is_finite || !(outward || rounding == NEAREST || rounding == NEAREST_AWAY));
  }
  return (bits | (negative ? sign : 0)) << padding;
}

u64 flush_subnormal(Type type, u64 bits) {
  const u64 sign = 1ull << (type.bits - 1);
  return (bits & (sign - 1)) >> FORMATS[type.family - Type::F16].fraction ? bits : bits & sign;
}
