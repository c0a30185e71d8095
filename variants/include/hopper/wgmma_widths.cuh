// The wgmma instruction for each width from 8 to 256. PTX wants every register of the sums spelled out, so macros
// write the lists. Operands 0 and 1 are the descriptors, 2 to 5 the first 8 columns' sums, and MORE_n has the rest.
#pragma once
#include "operand_types.cuh"

inline namespace kernellab {

template <int Width>
struct Wgmma;

#define MORE_8(X)
#define MORE_16(X) MORE_8(X) X(6, 7, 8, 9)
#define MORE_24(X) MORE_16(X) X(10, 11, 12, 13)
#define MORE_32(X) MORE_24(X) X(14, 15, 16, 17)
#define MORE_40(X) MORE_32(X) X(18, 19, 20, 21)
#define MORE_48(X) MORE_40(X) X(22, 23, 24, 25)
#define MORE_56(X) MORE_48(X) X(26, 27, 28, 29)
#define MORE_64(X) MORE_56(X) X(30, 31, 32, 33)
#define MORE_72(X) MORE_64(X) X(34, 35, 36, 37)
#define MORE_80(X) MORE_72(X) X(38, 39, 40, 41)
#define MORE_88(X) MORE_80(X) X(42, 43, 44, 45)
#define MORE_96(X) MORE_88(X) X(46, 47, 48, 49)
#define MORE_104(X) MORE_96(X) X(50, 51, 52, 53)
#define MORE_112(X) MORE_104(X) X(54, 55, 56, 57)
#define MORE_120(X) MORE_112(X) X(58, 59, 60, 61)
#define MORE_128(X) MORE_120(X) X(62, 63, 64, 65)
#define MORE_136(X) MORE_128(X) X(66, 67, 68, 69)
#define MORE_144(X) MORE_136(X) X(70, 71, 72, 73)
#define MORE_152(X) MORE_144(X) X(74, 75, 76, 77)
#define MORE_160(X) MORE_152(X) X(78, 79, 80, 81)
#define MORE_168(X) MORE_160(X) X(82, 83, 84, 85)
#define MORE_176(X) MORE_168(X) X(86, 87, 88, 89)
#define MORE_184(X) MORE_176(X) X(90, 91, 92, 93)
#define MORE_192(X) MORE_184(X) X(94, 95, 96, 97)
#define MORE_200(X) MORE_192(X) X(98, 99, 100, 101)
#define MORE_208(X) MORE_200(X) X(102, 103, 104, 105)
#define MORE_216(X) MORE_208(X) X(106, 107, 108, 109)
#define MORE_224(X) MORE_216(X) X(110, 111, 112, 113)
#define MORE_232(X) MORE_224(X) X(114, 115, 116, 117)
#define MORE_240(X) MORE_232(X) X(118, 119, 120, 121)
#define MORE_248(X) MORE_240(X) X(122, 123, 124, 125)
#define MORE_256(X) MORE_248(X) X(126, 127, 128, 129)

#define AS_TEXT(a, b, c, d) ", %" #a ", %" #b ", %" #c ", %" #d
#define AS_OPERANDS(a, b, c, d) , "+f"(sums[a - 2]), "+f"(sums[b - 2]), "+f"(sums[c - 2]), "+f"(sums[d - 2])
#define WGMMA(width, types, options)                                                                              \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #width types " {%2, %3, %4, %5" MORE_##width(AS_TEXT) "}, %0, %1, " \
               options ";" : "+l"(left), "+l"(right) AS_OPERANDS(2, 3, 4, 5) MORE_##width(AS_OPERANDS))

// The options say: add to the sums, negate neither operand, and transpose neither.
#define WGMMA_OF_WIDTH(width)                                                                          \
  template <>                                                                                          \
  struct Wgmma<width> {                                                                                \
    template <Operand Type>                                                                            \
    static __device__ void start(float* sums, unsigned long long left, unsigned long long right) {     \
      if constexpr (Type == Operand::fp16) WGMMA(width, "k16.f32.f16.f16", "1, 1, 1, 0, 0");           \
      else if constexpr (Type == Operand::bf16) WGMMA(width, "k16.f32.bf16.bf16", "1, 1, 1, 0, 0");    \
      else WGMMA(width, "k8.f32.tf32.tf32", "1, 1, 1");                                                \
    }                                                                                                  \
  };

WGMMA_OF_WIDTH(8) WGMMA_OF_WIDTH(16) WGMMA_OF_WIDTH(24) WGMMA_OF_WIDTH(32)
WGMMA_OF_WIDTH(40) WGMMA_OF_WIDTH(48) WGMMA_OF_WIDTH(56) WGMMA_OF_WIDTH(64)
WGMMA_OF_WIDTH(72) WGMMA_OF_WIDTH(80) WGMMA_OF_WIDTH(88) WGMMA_OF_WIDTH(96)
WGMMA_OF_WIDTH(104) WGMMA_OF_WIDTH(112) WGMMA_OF_WIDTH(120) WGMMA_OF_WIDTH(128)
WGMMA_OF_WIDTH(136) WGMMA_OF_WIDTH(144) WGMMA_OF_WIDTH(152) WGMMA_OF_WIDTH(160)
WGMMA_OF_WIDTH(168) WGMMA_OF_WIDTH(176) WGMMA_OF_WIDTH(184) WGMMA_OF_WIDTH(192)
WGMMA_OF_WIDTH(200) WGMMA_OF_WIDTH(208) WGMMA_OF_WIDTH(216) WGMMA_OF_WIDTH(224)
WGMMA_OF_WIDTH(232) WGMMA_OF_WIDTH(240) WGMMA_OF_WIDTH(248) WGMMA_OF_WIDTH(256)

}  // namespace kernellab
