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
__global__ void randomize(T* values, u64 count, u64 seed, double half_width) {
  EACH(i, count) {
    u64 bits = seed + (i + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    values[i] = T(double((long long)(bits ^ bits >> 31)) * 0x1p-63 * half_width);
  }
}

struct Tally { double squared_error, squared_reference; u64 wrong, first_wrong_inverted; };

template <class Word>
__global__ void compare_words(Tally* tally, const Word* a, const Word* b, u64 count) {
  EACH(i, count) if (a[i] != b[i]) tally->wrong = 1;
}

template <class Word>
__global__ void compare_guards(Tally* tally, const Word* before, const Word* after, u64 count, u64 pattern) {
  EACH(i, count) if (before[i] != Word(pattern) || after[i] != Word(pattern)) tally->wrong = 1;
}

template <class T>
__global__ void deviation(Tally* tally, const T* got, const double* expected, u64 count, double tolerance,
                          double typical) {
  Tally mine = {};
  EACH(i, count) {
    const double error = double(got[i]) - expected[i];
    mine.squared_error += error * error;
    mine.squared_reference += expected[i] * expected[i];
    if (!(fabs(error) <= tolerance * fmax(fabs(expected[i]), typical)) && mine.wrong++ == 0)
      mine.first_wrong_inverted = ~i;
  }
  if (mine.wrong) atomicAdd(&tally->wrong, mine.wrong), atomicMax(&tally->first_wrong_inverted, mine.first_wrong_inverted);
  for (int distance = 16; distance > 0; distance /= 2) {
    mine.squared_error += __shfl_down_sync(~0u, mine.squared_error, distance);
    mine.squared_reference += __shfl_down_sync(~0u, mine.squared_reference, distance);
  }
  if (threadIdx.x % 32 == 0)
    atomicAdd(&tally->squared_error, mine.squared_error), atomicAdd(&tally->squared_reference, mine.squared_reference);
}

// Reads zeros, which pushes everything else out of L2 and leaves nothing there to be written back.
__global__ void evict(Tally* tally, const uint4* zeros, u64 count) {
  EACH(i, count) if (const uint4 value = zeros[i]; value.x | value.y | value.z | value.w) tally->wrong = 1;
}

__global__ void nothing() {}
