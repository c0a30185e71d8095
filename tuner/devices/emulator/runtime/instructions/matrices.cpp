// A warp's matrix instructions: mma, wmma, ldmatrix, stmatrix and movmatrix.
#include "matrices.h"

#include <stdio.h>

namespace {

constexpr int MOST_COLUMNS = 256, KEPT_BITS = 25, NO_EXPONENT = -400;

// Calls `visit(register, shift, row, column)` for each element of a fragment. Lanes are 8 groups of 4 members,
// and each 8 rows and few columns of a matrix take one register, or two numbers of a sum, in every lane.
template <class Visit> void for_elements(const Matrix& matrix, Role role, Warp& warp, const Operand& fragment, Visit visit) {
  const int bits = matrix.type.bits, per_register = bits < 32 ? 32 / bits : 1, run = role == SUM ? 2 : per_register;
  // A right factor lies like a left one, transposed, and wmma's m8n32 is m32n8 transposed.
  const bool is_wide = matrix.columns == 32 && (role == RIGHT || (role == SUM && matrix.rows == 8)), is_transposed = role == RIGHT || is_wide;
  const int height = (is_transposed ? matrix.columns : matrix.rows) / 8, across = (is_transposed ? matrix.rows : matrix.columns) / (4 * run);
  const int down = height > 1 && (role != RIGHT || is_wide) ? 2 : 1;
  for (int index = 0; index < int(fragment.slots.size()) * per_register; ++index) {
    const int piece = index / run % (height * across), shift = index % per_register * bits, within = index % run;
    const int top = piece % down + piece / (down * across) * down, left = piece / down % across;
    u64* lanes = warp[fragment[index / per_register]];
    for (int lane = 0; lane < 32; ++lane) {
      const int row = top * 8 + lane / 4, column = (left * 4 + lane % 4) * run + within;
      visit(lanes[lane], shift, is_transposed ? column : row, is_transposed ? row : column);
    }
  }
}

void insert(u64& word, int shift, Type type, u64 bits) { word = (word & ~(type.mask() << shift)) | (bits & type.mask()) << shift; }

inline int exponent_of(double value, int least) {
  const int exponent = int(bits_of(value) >> 52 & 0x7ff) - 1023;
  return value == 0 ? NO_EXPONENT : exponent < least ? least : exponent > 200 ? 200 : exponent;
}
int least_exponent(Type type) { return type.family == Type::F16 || type.family == Type::E5M2 ? -14 : type.family == Type::E4M3 ? -6 : -126; }

inline double cut_to_float(double value) {
  const float nearest = value;
  return as<float>(bits_of(nearest) - (__builtin_fabs(nearest) > __builtin_fabs(value) && __builtin_fabs(value) < 0x1p128));
}

Matrix left, right, sum;

// `details` holds m, n and k, and `types` those of the result, the two factors and the addend.
void multiply(Warp& warp, const Instruction& i, Lanes) {
  check_whole_warp(warp, i);
  const int m = i.details[0], n = i.details[1], k = i.details[2];
  left.shape(i.types[1], m, k), right.shape(i.types[2], k, n), sum.shape(i.types[3], m, n);
  gather(left, LEFT, warp, i.operands[1]), gather(right, RIGHT, warp, i.operands[2]), gather(sum, SUM, warp, i.operands[3]);
  multiply_add(left, right, sum, i.type);
  scatter_sum(sum, i.type, warp, i.operands[0], i.saturates);
}

// wmma.load and wmma.store. `mode` is the role, and `option` says that columns are contiguous.
void move_fragment(Warp& warp, const Instruction& i, Lanes lanes) {
  check_whole_warp(warp, i), sync_lanes(warp, lanes);
  const bool stores = i.kind == WRITE;
  const Matrix matrix{i.type, i.details[i.mode == RIGHT ? 2 : 0], i.details[i.mode == LEFT ? 2 : 1]};
  const int lines = i.option ? matrix.columns : matrix.rows, length = i.option ? matrix.rows : matrix.columns, size = i.type.bytes();
  const u64 start = address_in(warp, 0, i.operands[!stores], i.is_shared), stride = i.operands.size() > 2 ? int(warp[i.b][0]) : length;
  FOR_LANES(lane, lanes)
    if (address_in(warp, lane, i.operands[!stores], i.is_shared) != start)
      fail(warp, lane, EMU_WRONG, "gives wmma another address at " + place_of(i) + " than lane 0 does. The whole warp shares one tile.");
  char* storage[32];
  for (int line = 0; line < lines; ++line) storage[line] = touch(warp, 0, i, start + line * stride * size, length * size, size == 2 ? 16 : size, i.kind);
  for_elements(matrix, Role(i.mode), warp, i.operands[stores], [&](u64& word, int shift, int row, int column) {
    char* at = i.option ? storage[column] + row * size : storage[row] + column * size;
    u64 bits = word >> shift;
    if (stores) memcpy(at, &bits, size);
    else memcpy(&bits, at, size), insert(word, shift, i.type, bits);
  });
  sync_lanes(warp, lanes);
}

// ldmatrix and stmatrix: each lane names a row of 8 by 8 halves. `option` transposes.
void move_rows(Warp& warp, const Instruction& i, Lanes lanes) {
  check_whole_warp(warp, i), sync_lanes(warp, lanes);
  const bool stores = i.kind == WRITE;
  const vector<u32>& slots = i.operands[stores].slots;
  u16* rows[32];
  for (size_t lane = 0; lane < 8 * slots.size(); ++lane)
    rows[lane] = reinterpret_cast<u16*>(touch(warp, lane, i, address_in(warp, lane, i.operands[!stores], i.is_shared), 16, 16, i.kind));
  for (size_t index = 0; index < slots.size(); ++index)
    for (int lane = 0; lane < 32; ++lane) {
      const auto at = [&](int column) -> u16& { return i.option ? rows[8 * index + column][lane / 4] : rows[8 * index + lane / 4][column]; };
      u16 &low = at(lane % 4 * 2), &high = at(lane % 4 * 2 + 1);
      u64& word = warp[slots[index]][lane];
      if (stores) low = word, high = word >> 16;
      else word = low | u32(high) << 16;
    }
  sync_lanes(warp, lanes);
}

void transpose(Warp& warp, const Instruction& i, Lanes) {
  check_whole_warp(warp, i);
  const Register before = warp.registers[i.a];
  for (int lane = 0; lane < 32; ++lane) {
    const auto at = [&](int row) { return u32(u16(before.lane[4 * row + lane / 8] >> lane / 4 % 2 * 16)); };
    warp[i.d][lane] = at(lane % 4 * 2) | at(lane % 4 * 2 + 1) << 16;
  }
}

}  // namespace

ProductShape shape_of(const Statement& s) {
  ProductShape shape;
  for (const string& word : s.modifiers()) sscanf(word.c_str(), "m%dn%dk%d", &shape.m, &shape.n, &shape.k);
  return shape;
}

void gather(Matrix& matrix, Role role, Warp& warp, const Operand& fragment) {
  const Type type = matrix.type;
  for_elements(matrix, role, warp, fragment, [&](u64 word, int shift, int row, int column) {
    matrix.at(row, column) = type.family == Type::F32 ? as<float>(word) : value_of(type, word >> shift);
  });
}

void scatter_sum(Matrix& matrix, Type type, Warp& warp, const Operand& fragment, bool saturates) {
  matrix.type = type;
  for_elements(matrix, SUM, warp, fragment, [&](u64& word, int shift, int row, int column) {
    const double value = matrix.at(row, column);
    if (type.family == Type::F32) word = value == value ? bits_of(float(value)) : 0x7fffffff;
    else if (type.is_float()) insert(word, shift, type, round_to(type, value));
    else word = !saturates ? i64(value) : value > INT32_MAX ? INT32_MAX : value < INT32_MIN ? INT32_MIN : i64(value);
  });
}

// As on Hopper: the products and the addend are aligned to the largest, cut to 25 bits after the point, and
// added exactly. A float32 result is cut too, and not rounded.
void multiply_add(const Matrix& left, const Matrix& right, Matrix& sum, Type result) {
  const int n = sum.columns, k = left.columns, least = least_exponent(left.type);
  if (!result.is_float() || result.bits == 64) {
    for (int index = 0; index < sum.rows * n; ++index)
      for (int term = 0; term < k; ++term)
        sum.values[index] = __builtin_fma(left.values[index / n * k + term], right.values[term * n + index % n], sum.values[index]);
    return;
  }
  int exponents[32 * MOST_COLUMNS], largest[MOST_COLUMNS];
  double scales[MOST_COLUMNS];
  const int least_right = least_exponent(right.type), least_sum = least_exponent(sum.type);
  for (int index = 0; index < k * n; ++index) exponents[index] = exponent_of(right.values[index], least_right);
  for (int row = 0; row < sum.rows; ++row) {
    double* __restrict out = &sum.at(row, 0);
    for (int column = 0; column < n; ++column) largest[column] = exponent_of(out[column], least_sum);
    for (int term = 0; term < k; ++term) {
      const int own = exponent_of(left.values[row * k + term], least), *others = &exponents[term * n];
      for (int column = 0; column < n; ++column) largest[column] = own + others[column] > largest[column] ? own + others[column] : largest[column];
    }
    for (int column = 0; column < n; ++column) {
      scales[column] = as<double>(u64(1023 + KEPT_BITS - largest[column]) << 52);
      out[column] = 0 + __builtin_trunc(out[column] * scales[column]);
    }
    for (int term = 0; term < k; ++term) {
      const double own = left.values[row * k + term], *others = &right.values[term * n];
      for (int column = 0; column < n; ++column) out[column] += __builtin_trunc(own * others[column] * scales[column]);
    }
    for (int column = 0; column < n; ++column) out[column] /= scales[column];
    if (result.bits == 32)
      for (int column = 0; column < n; ++column) out[column] = cut_to_float(out[column]);
  }
}

void decode_matrix(Instruction& i, const Statement& s, const string& name) {
  if (name != "mma" && name != "wmma" && name != "ldmatrix" && name != "stmatrix" && name != "movmatrix") return;
  const auto [m, n, k] = shape_of(s);
  i.details = {m, n, k}, i.types = types_of(s), i.saturates = s.has("satfinite");
  i.kind = name == "stmatrix" || s.has("store") ? WRITE : READ;
  if (name.size() > 4) {
    i.option = s.has("trans");
    if (i.type.bits == 16) i.wrapped = name == "movmatrix" ? transpose : move_rows;
  } else if (s.has("load") || s.has("store")) {
    i.mode = s.has("a") ? LEFT : s.has("b") ? RIGHT : SUM, i.option = s.has("col");
    if (i.type.bits >= 8) i.wrapped = move_fragment;
  } else {
    if (i.types.size() == 2) i.types.insert(i.types.begin() + 1, 2, {Type::F16, 16});
    const bool is_voltas = m == 8 && k == 4 && i.type.bits < 64;
    if (i.types.size() == 4 && !is_voltas && !i.rounding && which(s, {"sp", "b1", "kind"}) < 0) i.wrapped = multiply;
  }
  if (i.wrapped) i.run = when_converged;
}
