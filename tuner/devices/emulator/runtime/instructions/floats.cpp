// Floating-point arithmetic, conversions, and comparisons of every type.
#include <fenv.h>
#include <math.h>

#include "../machine.h"

namespace {

enum Operation { ADD, SUB, MUL, FMA, MAD, DIV, RCP, SQRT, RSQRT, SIN, COS, LG2, EX2, TANH, MIN, MAX, ABS, NEG, COPYSIGN };
const char* const OPERATIONS[] = {"add", "sub", "mul", "fma", "mad", "div", "rcp", "sqrt", "rsqrt", "sin",
                                  "cos", "lg2", "ex2", "tanh", "min", "max", "abs", "neg", "copysign"};

// A NaN loses, and -0 is less than 0.
template <class T> inline T lesser(T a, T b) { return a < b || b != b || (a == b && signbit(a)) ? a : b; }
template <class T> inline T greater(T a, T b) { return a > b || b != b || (a == b && signbit(b)) ? a : b; }

template <class T> T calculate(int operation, T a, T b, T c) {
  switch (operation) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case FMA: case MAD: return fma(a, b, c);
    case DIV: return a / b;
    case RCP: return 1 / a;
    case SQRT: return sqrt(a);
    case RSQRT: return 1 / sqrt(double(a));
    case SIN: return sin(a);
    case COS: return cos(a);
    case LG2: return log2(a);
    case EX2: return exp2(a);
    case TANH: return tanh(a);
    case MIN: return lesser(a, b);
    case MAX: return greater(a, b);
    case ABS: return fabs(a);
    case NEG: return -a;
    default: return copysign(b, a);
  }
}

template <class T> u64 calculate_rounding(const Instruction& i, u64 a, u64 b, u64 c) {
  static const int MODES[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  volatile T x = as<T>(a), y = as<T>(b), z = as<T>(c);  // so that the compiler leaves the sum between the switches
  if (i.rounding) fesetround(MODES[i.rounding]);
  x = calculate<T>(i.mode, x, y, z);
  if (i.rounding) fesetround(FE_TONEAREST);
  return bits_of(T(x));
}

u64 calculate_16_bits(const Instruction& i, u64 a, u64 b, u64 c) {
  const double x = value_of(i.type, a), y = value_of(i.type, b), z = value_of(i.type, c);
  const double result = calculate(i.mode, x, y, z);
  // What the double lost can still decide a tie.
  const double lost = i.mode == FMA && isfinite(result) ? (fabs(z) < fabs(x * y) ? z - (result - x * y) : x * y - (result - z)) : 0;
  return round_to(i.type, lost ? result + copysignl(result * 0x1p-60L, lost) : result);
}

u64 limit(const Instruction& i, u64 bits) {
  if (!i.saturates && !i.relu) return bits;
  const double value = value_of(i.type, bits);
  if (value != value) return i.saturates ? 0 : bits;
  return value <= 0 ? 0 : i.saturates && value > 1 ? round_to(i.type, 1) : bits;
}

u64 element(const Instruction& i, Type type, u64 bits) {
  return i.flushes && type.is_float() ? flush_subnormal(type, bits & type.mask()) : bits & type.mask();
}

u64 calculate_element(const Instruction& i, u64 a, u64 b, u64 c) {
  const auto calculator = i.type.bits == 16 ? calculate_16_bits : i.type.bits == 32 ? calculate_rounding<float> : calculate_rounding<double>;
  if (i.flushes && i.type.bits == 64) a &= ~0ull << 32;  // these approximations read only the upper half
  if (i.mode == DIV && fabs(value_of(i.type, b)) > 0x1p126 && i.statement->has("approx")) return bits_of(as<float>(a) * copysignf(0, as<float>(b)));
  const u64 result = calculator(i, a, b, c), sign = 1ull << (i.type.bits - 1);
  if (!i.flushes || i.mode < MUL || i.mode > DIV || flush_subnormal(i.type, (result & ~sign) - 1)) return result;
  // What reaches the least normal number only by a subnormal's coarser rounding is flushed too.
  const auto twice = [&](u64 bits) { return round_to(i.type, 2 * value_of(i.type, bits)); };
  return (calculator(i, twice(a), b, twice(c)) & ~sign) < twice(result & ~sign) ? result & sign : result;
}

u64 arithmetic(const Instruction& i, u64 a, u64 b, u64 c, u64) {
  u64 result = 0;
  for (int shift = 0; shift < i.type.bits * i.type.count; shift += i.type.bits) {
    const u64 x = element(i, i.type, a >> shift), y = element(i, i.type, b >> shift);
    const bool keeps_nan = i.option && isunordered(value_of(i.type, x), value_of(i.type, y));
    result |= element(i, i.type, limit(i, keeps_nan ? round_to(i.type, NAN) : calculate_element(i, x, y, element(i, i.type, c >> shift)))) << shift;
  }
  return result;
}

Handler vectorized(const Instruction& i) {
  if (i.type.family != Type::F32 || i.rounding || i.flushes || i.saturates || i.option) return nullptr;
  switch (i.mode) {
    case ADD: return LANEWISE(float, a + b);
    case SUB: return LANEWISE(float, a - b);
    case MUL: return LANEWISE(float, a * b);
    case FMA: case MAD: return LANEWISE(float, __builtin_fmaf(a, b, c));
    case MAX: return LANEWISE(float, greater(a, b));
    case NEG: return LANEWISE(float, -a);
    default: return nullptr;
  }
}

double round_to_whole(double value, Rounding rounding) {
  return rounding == NEAREST ? nearbyint(value) : rounding == TO_ZERO ? trunc(value) : rounding == DOWN ? floor(value) : ceil(value);
}

// `mode` says to round to a whole number, and `option` to stay finite.
u64 convert_element(const Instruction& i, u64 bits) {
  const Type to = i.type, from = i.source;
  if (i.flushes && from.family == Type::F32) bits = flush_subnormal(from, bits);
  long double value = from.is_float() ? (long double)value_of(from, bits) : from.is_signed() ? (long double)from.extend(bits) : bits & from.mask();
  if (i.rounding == NEAREST_AWAY && value != value) return bits & ~0x1fff;  // to TF32, which cuts a NaN short
  if (i.mode) value = round_to_whole(value, i.rounding);
  if (to.is_float()) {
    const u64 result = limit(i, round_to(to, value, i.rounding, i.option));
    return i.flushes && to.family == Type::F32 ? flush_subnormal(to, result) : result;
  }
  if (value != value) return from.bits == 64 || to.bits == 64 ? to.extend(1ull << (to.bits - 1)) : 0;
  const u64 highest = to.mask() >> to.is_signed();
  const i64 lowest = to.is_signed() ? ~highest : 0;
  return value >= highest ? highest : value <= lowest ? lowest : value < 0 ? u64(i64(value)) : u64(value);
}

u64 convert(const Instruction& i, u64 a, u64 b, u64, u64) {
  if (i.type.count == 1) return convert_element(i, a);
  const bool is_packed = i.source.count == 2;
  return convert_element(i, is_packed ? a >> i.source.bits : a) << i.type.bits | convert_element(i, is_packed ? a : b);
}

// A comparison is the set of outcomes for which it holds.
enum Outcome { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

int outcomes_of(const Statement& s) {
  const int index = which(s, {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  return index >= 0 ? index + 1 : (int[]){0, LESS, LESS | EQUAL, GREATER, GREATER | EQUAL}[1 + which(s, {"lo", "ls", "hi", "hs"})];
}

template <class T> int outcome(T a, T b) { return a < b ? LESS : a == b ? EQUAL : a > b ? GREATER : UNORDERED; }

bool holds(const Instruction& i, u64 a, u64 b) {
  const Type type = i.source;
  a = element(i, type, a), b = element(i, type, b);
  return i.mode & (type.is_float() ? outcome(value_of(type, a), value_of(type, b)) : type.is_signed() ? outcome(type.extend(a), type.extend(b)) : outcome(a, b));
}

bool combine(const Instruction& i, bool value, u64 c) {
  const bool other = (c & 1) ^ i.operands.back().negated;
  return i.option < 0 ? value : i.option == 0 ? value && other : i.option == 1 ? value || other : value != other;
}

void set_predicates(Warp& warp, const Instruction& i, Lanes lanes) {
  FOR_LANES(lane, lanes) {
    const u64 a = warp[i.a][lane], b = warp[i.b][lane], c = warp[i.c][lane];
    warp[i.d][lane] = combine(i, holds(i, a, b), c);
    if (i.operands[0].slots.size() > 1)
      warp[i.operands[0][1]][lane] = combine(i, i.source.count == 2 ? holds(i, a >> 16, b >> 16) : !holds(i, a, b), c);
  }
}

u64 set_number(const Instruction& i, u64 a, u64 b, u64 c, u64) {
  const u64 yes = i.type.is_float() ? round_to(i.type, 1) : i.source.count == 2 ? 0xffff : ~0ull;
  return yes * combine(i, holds(i, a, b), c) | (i.source.count == 2 && combine(i, holds(i, a >> 16, b >> 16), c) ? yes << 16 : 0);
}

template <class T> void compare_plainly(Warp& warp, const Instruction& i, Lanes lanes) {
  const u64 less = i.mode & 1, equal = i.mode >> 1 & 1, more = i.mode >> 2 & 1;
  lanewise<T>(warp, i, lanes, [=](T a, T b, T) { return (u64(a < b) & less) | (u64(a == b) & equal) | (u64(a > b) & more); });
}

Handler comparison(const Instruction& i) {
  const Type type = i.source;
  if (i.option >= 0 || i.operands[0].slots.size() > 1 || i.flushes || i.mode & UNORDERED) return set_predicates;
  if (type.family == Type::F32) return compare_plainly<float>;
  if (type.is_float() || type.bits < 32) return set_predicates;
  if (type.bits == 32) return type.is_signed() ? compare_plainly<int> : compare_plainly<u32>;
  return type.is_signed() ? compare_plainly<i64> : compare_plainly<u64>;
}

u64 classify(const Instruction& i, u64 a, u64, u64, u64) {
  const int kind = i.type.bits == 32 ? fpclassify(as<float>(a)) : fpclassify(as<double>(a));
  const bool answers[] = {kind != FP_NAN && kind != FP_INFINITE, kind == FP_INFINITE, kind != FP_NAN, kind == FP_NAN,
                          kind == FP_NORMAL || kind == FP_ZERO, kind == FP_SUBNORMAL};
  return answers[i.mode];
}

void decode_conversion(Instruction& i, const Statement& s) {
  i.mode = which(s, {"rni", "rzi", "rmi", "rpi"}) >= 0, i.option = s.has("satfinite");
  const bool widens = i.type.family == Type::F32 && !i.mode && !i.saturates && !i.flushes;
  if (widens && i.source.family == Type::F16) i.run = LANEWISE(u32, from_half(a));
  else if (widens && i.source.family == Type::BF16) i.run = LANEWISE(u32, a << 16);
  else if (types_of(s).size() == 2 && !s.has("rs")) i.scalar = convert;
}

}  // namespace

void decode_float(Instruction& i, const Statement& s, const string& name) {
  if (name == "setp" || name == "set") {
    i.mode = outcomes_of(s), i.option = which(s, {"and", "or", "xor"});
    if (name == "set") i.scalar = set_number;
    else i.run = comparison(i);
  } else if (name == "cvt") {
    if (i.type.is_float() || i.source.is_float()) decode_conversion(i, s);
  } else if (name == "testp") {
    i.mode = which(s, {"finite", "infinite", "number", "notanumber", "normal", "subnormal"}), i.scalar = classify;
  } else if (i.type.is_float() && types_of(s).size() == 1 && !s.has("xorsign") && !s.has("oob")) {
    for (int operation = ADD; operation <= COPYSIGN; ++operation) {
      if (name != OPERATIONS[operation] || ((operation == MIN || operation == MAX) && i.operands.size() > 3)) continue;
      i.mode = operation, i.option = s.has("NaN");
      if (!(i.run = vectorized(i))) i.scalar = arithmetic;
    }
  }
}
