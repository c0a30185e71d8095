// mma.cuh in plain C++. The fragments are those of "Matrix Fragments for mma.m16n8k8" in the PTX manual.

namespace emulator {

constexpr unsigned TF32_BITS = 0xffffe000;  // the sign, the exponent and 10 bits of the fraction

// What the tensor cores see of two registers in every lane. The sanitizer has no business with these copies.
struct WarpOperands {
  float of_lane[32][2];

  __attribute__((no_sanitize("thread"))) WarpOperands(float first, float second) {
    union Pair { float values[2]; unsigned long long bits; };
    unsigned present;
    const unsigned long long* brought = meet_warp(~0u, Pair{{first, second}}.bits, &present);
    if (present != ~0u) fail("uses the tensor cores without all 32 lanes of its warp");
    for (int i = 0; i < 32; ++i) {
      Pair pair;
      pair.bits = brought[i] & TF32_BITS * 0x100000001ULL;
      of_lane[i][0] = pair.values[0], of_lane[i][1] = pair.values[1];
    }
  }
};

inline float towards_zero(double exact) {
  const float nearest = exact;
  return __builtin_fabs(nearest) > __builtin_fabs(exact) ? bits_as<float>(bits_as<unsigned>(nearest) - 1) : nearest;
}

}  // namespace emulator

inline float round_to_tf32(float value) {
  const unsigned half_of_last_bit = 0x1000, bits = emulator::bits_as<unsigned>(value);
  return value != value ? value : emulator::bits_as<float>((bits + half_of_last_bit) & emulator::TF32_BITS);
}

// A card also drops low bits of each product as it adds, so the last bit of a sum may differ from its own.
__attribute__((no_sanitize("thread"))) inline void mma_16x8x8(float (&sum)[4], const float (&left)[4],
                                                              const float (&right)[2]) {
  // Rows 0 to 7, rows 8 to 15 and the columns. Of row or column n, lane 4 * n + k % 4 holds term k.
  const emulator::WarpOperands rows[2] = {{left[0], left[2]}, {left[1], left[3]}}, columns{right[0], right[1]};
  const int group = emulator::lane() / 4, member = emulator::lane() % 4;
  for (int held = 0; held < 4; ++held) {
    const int column = 2 * member + held % 2;
    double exact = sum[held];
    for (int k = 0; k < 8; ++k)
      exact += double(rows[held / 2].of_lane[4 * group + k % 4][k / 4]) * columns.of_lane[4 * column + k % 4][k / 4];
    sum[held] = emulator::towards_zero(exact);
  }
}
