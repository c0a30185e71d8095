// Fourier transforms of one line of SIDE values, held in one thread's registers.
#pragma once

constexpr int HALF = SIDE / 2;
constexpr double PI = 3.14159265358979323846;

struct alignas(2 * sizeof(real)) Complex {
  real re, im;
};

template <int COUNT>
struct Line {
  Complex at[COUNT];
};

// The points exp(2 pi i k / SIDE). The compiler works them out, from the exponential's power series.
struct Circle {
  double re[SIDE] = {}, im[SIDE] = {};

  __device__ constexpr Circle() {
    for (int k = 0; k < SIDE; ++k) {
      const double angle = PI * (k < HALF ? k : k - SIDE) / HALF;
      double term = 1;
      for (int n = 0; n < 32; term *= angle / ++n) (n % 2 ? im : re)[k] += n % 4 < 2 ? term : -term;
    }
  }
};

constexpr int FORWARD = -1, INVERSE = 1;  // the sign of the exponent

// z * exp(SIGN * 2 pi i k / SIDE). Loops are unrolled, so k is known, and the easy turns cost nothing.
template <int SIGN>
__device__ __forceinline__ Complex turn(Complex z, int k) {
  if (k == 0) return z;
  if (4 * k == SIDE) return SIGN > 0 ? Complex{-z.im, z.re} : Complex{z.im, -z.re};
  constexpr Circle circle;
  const real re = circle.re[k], im = SIGN * circle.im[k];
  return {z.re * re - z.im * im, z.re * im + z.im * re};
}

// The transform of an odd COUNT of values, by its definition. Values j and COUNT - j have the same cosines and
// opposite sines, and so have results k and COUNT - k, which saves three multiplications in four.
template <int SIGN, int COUNT>
__device__ __forceinline__ Line<COUNT> odd_transform(const Line<SIDE>& line, int first) {
  constexpr int stride = SIDE / COUNT;
  constexpr Circle circle;
  Line<COUNT> result;
#pragma unroll
  for (int k = 0; k <= COUNT / 2; ++k) {
    Complex cosines = line.at[first], sines = {-0.0, -0.0};  // the compiler may drop an addition of -0
#pragma unroll
    for (int j = 1; j <= COUNT / 2; ++j) {
      const Complex a = line.at[first + j * stride], b = line.at[first + (COUNT - j) * stride];
      const real cosine = circle.re[j * k % COUNT * stride], sine = SIGN * circle.im[j * k % COUNT * stride];
      cosines = {cosines.re + cosine * (a.re + b.re), cosines.im + cosine * (a.im + b.im)};
      sines = {sines.re + sine * (a.re - b.re), sines.im + sine * (a.im - b.im)};
    }
    result.at[k] = k == 0 ? cosines : Complex{cosines.re - sines.im, cosines.im + sines.re};
    if (k > 0) result.at[COUNT - k] = {cosines.re + sines.im, cosines.im - sines.re};
  }
  return result;
}

// Radix 2: the transform of COUNT values from those of the even and of the odd ones. Nothing is scaled.
template <int SIGN, int COUNT = SIDE>
__device__ __forceinline__ Line<COUNT> fft(const Line<SIDE>& line, int first = 0) {
  if constexpr (COUNT % 2 == 1) {
    return odd_transform<SIGN, COUNT>(line, first);
  } else {
    constexpr int stride = SIDE / COUNT;  // between this call's values in the line
    const auto even = fft<SIGN, COUNT / 2>(line, first), odd = fft<SIGN, COUNT / 2>(line, first + stride);
    Line<COUNT> result;
#pragma unroll
    for (int k = 0; k < COUNT / 2; ++k) {
      const Complex a = even.at[k], b = turn<SIGN>(odd.at[k], k * stride);
      result.at[k] = {a.re + b.re, a.im + b.im};
      result.at[k + COUNT / 2] = {a.re - b.re, a.im - b.im};
    }
    return result;
  }
}

// The spectrum A of a real line is symmetric: A[SIDE - k] is the conjugate of A[k]. So a half spectrum of HALF
// values holds all of it: A[k] in place k, except that place 0 holds the two real numbers A[0] and A[HALF].
//
// The symmetry also lets two real lines a and b share one transform, that of a + i b. This takes it apart, into
// the half spectrum of a followed by that of b.
__device__ __forceinline__ Line<SIDE> separate(const Line<SIDE>& both) {
  Line<SIDE> halves;
  halves.at[0] = {both.at[0].re, both.at[HALF].re};
  halves.at[HALF] = {both.at[0].im, both.at[HALF].im};
#pragma unroll
  for (int k = 1; k < HALF; ++k) {
    const Complex z = both.at[k], mirror = both.at[SIDE - k];
    halves.at[k] = {(z.re + mirror.re) / 2, (z.im - mirror.im) / 2};
    halves.at[HALF + k] = {(z.im + mirror.im) / 2, (mirror.re - z.re) / 2};
  }
  return halves;
}

// Undoes `separate`.
__device__ __forceinline__ Line<SIDE> combine(const Line<SIDE>& halves) {
  Line<SIDE> both;
  both.at[0] = {halves.at[0].re, halves.at[HALF].re};
  both.at[HALF] = {halves.at[0].im, halves.at[HALF].im};
#pragma unroll
  for (int k = 1; k < HALF; ++k) {
    const Complex a = halves.at[k], b = halves.at[HALF + k];
    both.at[k] = {a.re - b.im, a.im + b.re};
    both.at[SIDE - k] = {a.re + b.im, b.re - a.im};
  }
  return both;
}
