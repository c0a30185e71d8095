// CUDA's arithmetic functions. The compiler's built-ins stand in, since <cmath> is slow to compile.

#define EMULATOR_MATH_1(name)                                      \
  inline float name##f(float x) { return __builtin_##name##f(x); } \
  inline float name(float x) { return __builtin_##name##f(x); }    \
  template <class T> double name(T x) { return __builtin_##name(x); }
#define EMULATOR_MATH_2(name)                                                  \
  inline float name##f(float x, float y) { return __builtin_##name##f(x, y); } \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); }    \
  template <class A, class B> double name(A x, B y) { return __builtin_##name(x, y); }
EMULATOR_MATH_1(fabs) EMULATOR_MATH_1(sqrt) EMULATOR_MATH_1(floor) EMULATOR_MATH_1(ceil)
EMULATOR_MATH_1(round) EMULATOR_MATH_1(rint) EMULATOR_MATH_1(trunc) EMULATOR_MATH_1(nearbyint)
EMULATOR_MATH_1(exp) EMULATOR_MATH_1(exp2) EMULATOR_MATH_1(log) EMULATOR_MATH_1(log2)
EMULATOR_MATH_1(sin) EMULATOR_MATH_1(cos) EMULATOR_MATH_1(tanh) EMULATOR_MATH_1(erf)
EMULATOR_MATH_1(tan) EMULATOR_MATH_1(atan) EMULATOR_MATH_1(asin) EMULATOR_MATH_1(acos)
EMULATOR_MATH_1(sinh) EMULATOR_MATH_1(cosh) EMULATOR_MATH_1(cbrt) EMULATOR_MATH_1(erfc)
EMULATOR_MATH_1(log10) EMULATOR_MATH_1(log1p) EMULATOR_MATH_1(expm1)
EMULATOR_MATH_2(atan2) EMULATOR_MATH_2(hypot) EMULATOR_MATH_2(ldexp)
EMULATOR_MATH_2(fmin) EMULATOR_MATH_2(fmax) EMULATOR_MATH_2(pow) EMULATOR_MATH_2(fmod) EMULATOR_MATH_2(copysign)

template <class A, class B> constexpr auto min(A a, B b) -> decltype(a + b) { return b < a || a != a ? b : a; }
template <class A, class B> constexpr auto max(A a, B b) -> decltype(a + b) { return b > a || a != a ? b : a; }
inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }
template <class T> T abs(T x) { return x < 0 ? -x : x; }
template <class T> bool isnan(T x) { return __builtin_isnan(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> bool signbit(T x) { return __builtin_signbit(x); }
inline float nanf(const char*) { return __builtin_nanf(""); }

inline float fmaf(float a, float b, float c) { return double(a) * b + c; }
inline float fma(float a, float b, float c) { return fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fdividef(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dsub_rn(double a, double b) { return a - b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
inline float fdividef(float a, float b) { return a / b; }
inline float __fsqrt_rn(float x) { return sqrtf(x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __sinf sinf
#define __cosf cosf
#define __powf powf

inline int __float_as_int(float x) { return emulator::bits_as<int>(x); }
inline unsigned __float_as_uint(float x) { return emulator::bits_as<unsigned>(x); }
inline float __int_as_float(int x) { return emulator::bits_as<float>(x); }
inline float __uint_as_float(unsigned x) { return emulator::bits_as<float>(x); }
inline long long __double_as_longlong(double x) { return emulator::bits_as<long long>(x); }
inline double __longlong_as_double(long long x) { return emulator::bits_as<double>(x); }
inline int __float2int_rn(float x) { return rintf(x); }
inline int __float2int_rd(float x) { return floorf(x); }
inline int __float2int_ru(float x) { return ceilf(x); }
inline int __float2int_rz(float x) { return x; }
inline float __double2float_rn(double x) { return x; }
inline float __int2float_rn(int x) { return x; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __mul24(int a, int b) { return a * b; }
inline unsigned __umul24(unsigned a, unsigned b) { return a * b; }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ULL * a * b >> 32; }
