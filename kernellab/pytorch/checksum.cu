// Tells a CUDA graph whether any of a model's weights has changed since this kernel last ran.
typedef unsigned long long u64;

extern "C" __device__ void cudaGraphSetConditional(u64 handle, unsigned value);

// Each block reads one piece of a weight.
struct Piece {
  const ulonglong2* start;
  u64 vectors;
  u64 checksum;
  u64 padding;
};

// One to one at each position, so a change to a single word always changes the sum.
__device__ inline u64 mixed(u64 word, unsigned position) {
  word = (word ^ (position + 1) * 0x9E3779B97F4A7C15) * 0xBF58476D1CE4E5B9;
  word = (word ^ word >> 32) * 0x94D049BB133111EB;
  return word ^ word >> 32;
}

// The low half of `tally` counts the blocks that have finished, and the high half those that saw a change.
__global__ void __launch_bounds__(THREADS) find_changes(Piece* pieces, u64* tally, u64 condition) {
  __shared__ u64 warp_sums[THREADS / 32];
  const Piece piece = pieces[blockIdx.x];

  ulonglong2 words[LOADS];
#pragma unroll
  for (int i = 0; i < LOADS; ++i) {
    const unsigned at = i * THREADS + threadIdx.x;
    words[i] = at < piece.vectors ? __ldcs(piece.start + at) : ulonglong2{};  // L2 is for the packed weights
  }
  u64 sum = 0;
#pragma unroll
  for (int i = 0; i < LOADS; ++i) {
    const unsigned at = i * THREADS + threadIdx.x;
    if (at < piece.vectors) sum += mixed(words[i].x, 2 * at) + mixed(words[i].y, 2 * at + 1);
  }
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x > 0) return;

  for (int warp = 1; warp < THREADS / 32; ++warp) sum += warp_sums[warp];
  const bool has_changed = sum != piece.checksum;
  if (has_changed) pieces[blockIdx.x].checksum = sum;
  const u64 mine = 1 + (u64(has_changed) << 32), all = atomicAdd(tally, mine) + mine;
  if (unsigned(all) == gridDim.x) {  // only one thread may set a condition
    cudaGraphSetConditional(condition, all >> 32 != 0);
    *tally = 0;
  }
}
