// The tuner's own kernels: filling, comparing, and emptying the cache. Doing this on the card keeps
// a check of every element to a millisecond, where a download would take a second.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

using u64 = unsigned long long;

#define EACH(i, count) \
  for (u64 i = u64(blockIdx.x) * blockDim.x + threadIdx.x; i < (count); i += u64(gridDim.x) * blockDim.x)

template <class Word>
__global__ void fill(Word* words, u64 count, u64 pattern) {
  EACH(i, count) words[i] = Word(pattern);
}

// SplitMix64 of the index, so that any element can be made without those before it.
template <class T>
__global__ void randomize(T* values, u64 count, u64 seed, double half_width, double mean) {
  EACH(i, count) {
    u64 bits = seed + (i + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    values[i] = T(double((long long)(bits ^ bits >> 31)) * 0x1p-63 * half_width + mean);
  }
}

struct Tally { double squared_errors; u64 wrong, first_wrong_inverted; };

template <class Word>
__global__ void compare_words(Tally* tally, const Word* a, const Word* b, u64 count) {
  EACH(i, count) if (a[i] != b[i]) tally->wrong = 1;
}

template <class Word>
__global__ void compare_guards(Tally* tally, const Word* before, const Word* after, u64 count, u64 pattern) {
  EACH(i, count) if (before[i] != Word(pattern) || after[i] != Word(pattern)) tally->wrong = 1;
}

// The rule is that of `relative_errors` in base.py.
template <class T>
__global__ void deviation(Tally* tally, const T* got, const double* expected, u64 count, double tolerance,
                          double floor, u64 poison, u64 left_alone) {
  Tally mine = {};
  EACH(i, count) {
    const T stored = got[i];
    u64 bits = 0;
    memcpy(&bits, &stored, sizeof stored);
    const double value = stored, right = expected[i];
    const bool is_left_alone = u64(__double_as_longlong(right)) == left_alone;
    if (value == right || (isnan(value) && isnan(right) && (bits == poison) == is_left_alone)) continue;
    double error = fabs(value - right) / fmax(fabs(right) / 2, floor);
    if (isnan(error)) error = __longlong_as_double(0x7FF0000000000000);
    mine.squared_errors += error * error;
    if (error > tolerance && mine.wrong++ == 0) mine.first_wrong_inverted = ~i;
  }
  if (mine.wrong) atomicAdd(&tally->wrong, mine.wrong), atomicMax(&tally->first_wrong_inverted, mine.first_wrong_inverted);
  for (int distance = 16; distance > 0; distance /= 2) mine.squared_errors += __shfl_down_sync(~0u, mine.squared_errors, distance);
  if (threadIdx.x % 32 == 0) atomicAdd(&tally->squared_errors, mine.squared_errors);
}

// Reads zeros, which pushes everything else out of L2 and leaves nothing there to be written back.
__global__ void evict(Tally* tally, const uint4* zeros, u64 count) {
  EACH(i, count) if (const uint4 value = zeros[i]; value.x | value.y | value.z | value.w) tally->wrong = 1;
}

__global__ void nothing() {}
