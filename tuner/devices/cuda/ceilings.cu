// Kernels that each do one thing as fast as the card can.

constexpr int CHAINS = 16;  // independent ones, to hide the latency of each
constexpr int UNROLL = 32;

// CHAINS * UNROLL multiply-adds for each thread and round.
template <class T>
__global__ void multiply_add(T* out, int rounds, T factor) {
  T chain[CHAINS];
  for (int i = 0; i < CHAINS; ++i) chain[i] = threadIdx.x + i;
#pragma unroll 1
  for (int round = 0; round < rounds; ++round)
#pragma unroll
    for (int i = 0; i < CHAINS * UNROLL; ++i) chain[i % CHAINS] = chain[i % CHAINS] * factor + T(0.5);
  T sum = 0;
  for (int i = 0; i < CHAINS; ++i) sum += chain[i];
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

#if __CUDA_ARCH__ >= 800
#include "mma.cuh"

// CHAINS products of 16 x 8 x TERMS for each warp and round, on random operands, which draw more power than zeros.
template <int TERMS>
__global__ void multiply_tiles(float* out, const float* in, int rounds) {
  float sum[CHAINS][4] = {}, values[6];
  unsigned pairs[6];
  for (int i = 0; i < 6; ++i) values[i] = in[threadIdx.x * 6 + i], pairs[i] = round_to_fp16_pair(values[i], in[i]);
  for (int i = 0; i < CHAINS; ++i) sum[i][0] = in[i];
#pragma unroll 1
  for (int round = 0; round < rounds; ++round)
#pragma unroll
    for (int i = 0; i < CHAINS; ++i)
      if constexpr (TERMS == 8)
        mma_16x8x8(sum[i], {values[0], values[1], values[2], values[3]}, {values[4], values[5]});
      else
        mma_16x8x16(sum[i], {pairs[0], pairs[1], pairs[2], pairs[3]}, {pairs[4], pairs[5]});
  float total = 0;
  for (int i = 0; i < 4 * CHAINS; ++i) total += sum[i / 4][i % 4];
  out[blockIdx.x * blockDim.x + threadIdx.x] = total;
}
#endif

#if __CUDA_ARCH__ == 900
#include "hopper/wgmma.cuh"

// The same by wgmma: for each warp, 4 products of 64 x 256 x TERMS are as much as 8 rounds of the kernel above.
template <int TERMS>
__global__ void __launch_bounds__(256) multiply_by_warpgroups(float* out, const float* in, int rounds) {
  constexpr Operand type = TERMS == 8 ? Operand::tf32 : Operand::fp16;
  constexpr int rows = 64 + 256;
  __shared__ Piece<type> operands[8 * rows];
  for (int i = threadIdx.x; i < 8 * rows; i += 256) operands[i] = piece_of<type>([&](int k) { return in[8 * i + k]; });
  publish_stores();
  __syncthreads();
  float sums[1][128] = {};
  pin_registers(sums);
#pragma unroll 1
  for (int round = 0; round < rounds; round += 8) {
    wgmma_fence();
#pragma unroll
    for (const auto* slice = operands; slice < operands + 8 * rows; slice += 2 * rows)
      Wgmma<256>::start<type>(sums[0], plain_descriptor<rows>(slice), plain_descriptor<rows>(slice + 64));
    wgmma_commit();
    wgmma_wait<1>();
  }
  wgmma_wait<0>();
  pin_registers(sums);
  float total = 0;
  for (float sum : sums[0]) total += sum;
  out[blockIdx.x * blockDim.x + threadIdx.x] = total;
}
#endif

// UNROLL loads for each thread and round, from shared memory or from global memory that stays in L1.
template <bool SHARED>
__global__ void load(float* out, const float* in, int rounds, int stride) {
  __shared__ float copy[2048];
  for (int i = threadIdx.x; i < 2048; i += blockDim.x) copy[i] = in[i];
  __syncthreads();
  float sum = 0;
  int first = threadIdx.x;
#pragma unroll 1
  for (int round = 0; round < rounds; ++round, first += stride)  // the stride is 0, unknown to the compiler
#pragma unroll
    for (int i = 0; i < UNROLL; ++i) sum += SHARED ? copy[first + 32 * i] : in[first + 32 * i];
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

// Reads and writes 16 bytes for each thread.
__global__ void elementwise(float4* out, const float4* in) {
  const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  out[i] = make_float4(in[i].x + 1, in[i].y + 1, in[i].z + 1, in[i].w + 1);
}

// Reads 64 bytes for each thread, and writes nothing.
__global__ void read_only(float* out, const float4* in) {
  const float4* first = in + size_t(blockIdx.x) * 4 * blockDim.x + threadIdx.x;
  float sum = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float4 values = first[i * blockDim.x];
    sum += values.x + values.y + values.z + values.w;
  }
  if (sum > 1e30f) *out = sum;  // never true, but the compiler cannot know that and keeps the loads
}
