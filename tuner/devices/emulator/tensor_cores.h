// mma.cuh in plain C++. The fragments are those of "Matrix Fragments for mma.m16n8k8" and "mma.m16n8k16" in the
// PTX manual.

#define EMULATOR_UNWATCHED __attribute__((no_sanitize("thread")))  // these copies are the tensor cores' own

namespace emulator {

constexpr unsigned TF32_BITS = 0xffffe000;  // the sign, the exponent and 10 bits of the fraction
constexpr unsigned FP16_SIGN = 0x8000, FP16_INFINITY = 0x7c00;
// A float that is scaled by this has fp16's exponent, and so lines up with it bit for bit, if subnormal too.
constexpr float FP16_SCALE = 0x1p-112f;

inline unsigned to_fp16(float value) {
  const unsigned sign = bits_as<unsigned>(value) >> 16 & FP16_SIGN;
  const float size = __builtin_fabsf(value);
  if (!(size < 65520)) return sign | FP16_INFINITY | (value != value);
  const float step = __builtin_ldexpf(1, __builtin_ilogbf(size < 0x1p-14f ? 0x1p-14f : size) - 10);
  return sign | bits_as<unsigned>(__builtin_rintf(size / step) * step * FP16_SCALE) >> 13;
}

EMULATOR_UNWATCHED inline float float_with_bits(unsigned bits) {
  union { unsigned bits; float value; } both{bits};
  return both.value;
}

EMULATOR_UNWATCHED inline float from_fp16(unsigned half) {
  const unsigned top_exponent = (half & FP16_INFINITY) == FP16_INFINITY ? 0x7f800000 : 0;
  return float_with_bits((half & FP16_SIGN) << 16 | (half & 0x7fff) << 13 | top_exponent) / FP16_SCALE;
}

// The terms of one or two rows or columns, from two registers of each lane that holds them.
template <int IN_WORD> struct Lines {
  float terms[2][8 * IN_WORD];

  // Of line n, lane 4 * n + k % 4 holds word k.
  EMULATOR_UNWATCHED Lines(unsigned first, unsigned second, int line, int count) {
    unsigned present;
    const unsigned long long* brought = meet_warp(~0u, first | 1ULL * second << 32, &present);
    if (present != ~0u) fail("uses the tensor cores without all 32 lanes of its warp");
    for (int n = 0; n < count; ++n)
      for (int k = 0; k < 8; ++k) {
        const unsigned word = brought[4 * (line + n) + k % 4] >> k / 4 * 32;
        for (int i = 0; i < IN_WORD; ++i)
          terms[n][IN_WORD * k + i] = IN_WORD == 1 ? float_with_bits(word & TF32_BITS) : from_fp16(word >> 16 * i);
      }
  }
};

inline float towards_zero(double exact) {
  const float nearest = exact;
  return __builtin_fabs(nearest) > __builtin_fabs(exact) ? bits_as<float>(bits_as<unsigned>(nearest) - 1) : nearest;
}

// A card also drops low bits of each product as it adds, so the last bit of a sum may differ from its own.
template <int IN_WORD>
EMULATOR_UNWATCHED void multiply_fragments(float* sum, const unsigned* left, const unsigned* right) {
  const int group = lane() / 4, member = lane() % 4;
  const Lines<IN_WORD> rows[2] = {{left[0], left[2], group, 1}, {left[1], left[3], group, 1}};
  const Lines<IN_WORD> columns{right[0], right[1], 2 * member, 2};
  for (int held = 0; held < 4; ++held) {
    double exact = sum[held];
    for (int k = 0; k < 8 * IN_WORD; ++k) exact += double(rows[held / 2].terms[0][k]) * columns.terms[held % 2][k];
    sum[held] = towards_zero(exact);
  }
}

}  // namespace emulator

inline float round_to_tf32(float value) {
  const unsigned half_of_last_bit = 0x1000, bits = emulator::bits_as<unsigned>(value);
  return value != value ? value : emulator::bits_as<float>((bits + half_of_last_bit) & emulator::TF32_BITS);
}

inline unsigned round_to_fp16_pair(float first, float second) {
  return emulator::to_fp16(first) | emulator::to_fp16(second) << 16;
}

inline void mma_16x8x8(float (&sum)[4], const float (&left)[4], const float (&right)[2]) {
  emulator::multiply_fragments<1>(sum, (const unsigned*)left, (const unsigned*)right);
}

inline void mma_16x8x16(float (&sum)[4], const unsigned (&left)[4], const unsigned (&right)[2]) {
  emulator::multiply_fragments<2>(sum, left, right);
}
