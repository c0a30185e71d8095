/* kernellab
op = "lenet5"
idea = "One block takes an image through every layer, in shared memory, while the dense weights are on their way."
precision = ["fp32", "fp64"]
when = [
  "not STAGED or ARCH >= 90  # bulk copies came with Hopper",
  "SHARED_BYTES <= SHARED_LIMIT",
  "REAL_BYTES == 4 or THREADS <= 512",
]

[params]
THREADS = [416, 320, 512, 608, 800]
MAPS1 = [3, 1, 2, 6]  # output channels for each thread in conv1,
MAPS2 = [1, 2, 4]     # and in conv2
STAGED = [1, 0]       # whether fc1's weights go to shared memory while the convolutions run

[derived]
RELU = 1
FILTERS1 = "6 // MAPS1 * 3 * round_up(25 * MAPS1, 4)"
FILTERS2 = "16 // MAPS2 * 6 * round_up(25 * MAPS2, 4)"
FRONT = "FILTERS1 + FILTERS2 + 236"
SHARED_BYTES = "(FRONT + 3200 + 1176 + 400 + 120 + 84 + 12 + (48000 if STAGED else 4)) * REAL_BYTES + 32"

[workspace]
front = "FRONT"

[[prepare]]
kernel = "pack"
args = ["front", "conv1_weight", "conv2_weight", "conv1_bias", "conv2_bias", "fc1_bias", "fc2_bias", "fc3_bias"]
block = [256]
grid = [1]

[[launch]]
kernel = "lenet5"
args = ["y", "x", "front", "fc1_weight", "fc2_weight", "fc3_weight"]
block = ["THREADS"]
grid = ["B"]
shared = "SHARED_BYTES"
*/
#include "dense.cuh"
#if STAGED
#include "bulk_copy.cuh"
#endif

// The small weights, which one copy brings.
struct Front {
  real filters1[FILTERS1], filters2[FILTERS2];
  real bias1[6], bias2[16], bias3[120], bias4[84], bias5[10];
};

struct alignas(16) Memory {
  Front front;
  real image[3200];  // and, once conv1 is done with it, the dense layers' partial sums
  real pooled1[6 * 14 * 14], pooled2[400], hidden1[120], hidden2[84], logits[12];
  real fc1[STAGED ? 400 * 120 : 4];
#if STAGED
  BulkCopy image_copy, front_copy, fc1_copy;
#endif
};

// From [M, C, 25] to [M / MAPS, C, 25, MAPS], each channel padded to whole vectors.
template <int M, int C, int MAPS>
__device__ void pack_filters(real* to, const real* w) {
  constexpr int pitch = (25 * MAPS + 3) / 4 * 4;
  for (int i = threadIdx.x; i < M / MAPS * C * pitch; i += blockDim.x) {
    const int m = i / pitch / C * MAPS + i % pitch % MAPS, c = i / pitch % C, tap = i % pitch / MAPS;
    to[i] = tap < 25 ? w[(m * C + c) * 25 + tap] : 0;
  }
}

__global__ void pack(Front* front, const real* w1, const real* w2, const real* bias1, const real* bias2,
                     const real* bias3, const real* bias4, const real* bias5) {
  pack_filters<6, 3, MAPS1>(front->filters1, w1);
  pack_filters<16, 6, MAPS2>(front->filters2, w2);
  const int i = threadIdx.x;
  if (i < 6) front->bias1[i] = bias1[i];
  if (i < 16) front->bias2[i] = bias2[i];
  if (i < 120) front->bias3[i] = bias3[i];
  if (i < 84) front->bias4[i] = bias4[i];
  if (i < 10) front->bias5[i] = bias5[i];
}

// A 5 x 5 convolution, ReLU and 2 x 2 pooling. A thread takes one pooled pixel of MAPS output channels.
template <int M, int C, int SIDE, int MAPS>
__device__ inline void conv_pool(real* out, const real* in, const real* filters, const real* bias) {
  constexpr int pooled = (SIDE - 4) / 2, pitch = (25 * MAPS + 3) / 4 * 4;
  for (int item = threadIdx.x; item < M / MAPS * pooled * pooled; item += THREADS) {
    const int pixel = item % (pooled * pooled), group = item / (pooled * pooled);
    real sum[MAPS][4] = {};
#pragma unroll 1
    for (int c = 0; c < C; ++c) {
      const real* corner = in + (c * SIDE + pixel / pooled * 2) * SIDE + pixel % pooled * 2;
      Vector<2> window[6][3];
#pragma unroll
      for (int i = 0; i < 18; ++i) window[i / 3][i % 3] = load<2>(corner + i / 3 * SIDE + i % 3 * 2);
#pragma unroll
      for (int i = 0; i < 25 * MAPS; ++i) {
        const real weight = load<4>(filters + (group * C + c) * pitch + i / 4 * 4).at[i % 4];
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const int row = i / MAPS / 5 + j / 2, column = i / MAPS % 5 + j % 2;
          sum[i % MAPS][j] += window[row][column / 2].at[column % 2] * weight;
        }
      }
    }
#pragma unroll
    for (int m = 0; m < MAPS; ++m) {
      const real largest = max(max(sum[m][0], sum[m][1]), max(sum[m][2], sum[m][3]));
      out[(group * MAPS + m) * pooled * pooled + pixel] = activate(largest + bias[group * MAPS + m]);
    }
  }
  __syncthreads();
}

__global__ void __launch_bounds__(THREADS, 1)
lenet5(real* __restrict__ y, const real* __restrict__ x, const Front* __restrict__ front,
       const real* __restrict__ w1, const real* __restrict__ w2, const real* __restrict__ w3) {
  extern __shared__ Memory memory[];
  Memory& my = memory[0];
  const real* image = x + size_t(blockIdx.x) * 3072;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  using Fc1 = Dense<400, 120>;
  using Fc2 = Dense<120, 84>;

  // Every read of global memory starts now, so that the block waits for memory only once.
#if STAGED
  if (threadIdx.x == 0) {
    my.image_copy.start(my.image, image, 3072 * sizeof(real));
    my.front_copy.start(&my.front, front, sizeof(Front));
  }
#else
  for (int i = 4 * threadIdx.x; i < 3072; i += 4 * THREADS) store(my.image + i, load<4>(image + i));
  for (int i = 4 * threadIdx.x; i < FRONT; i += 4 * THREADS)
    store(reinterpret_cast<real*>(&my.front) + i, load<4>(reinterpret_cast<const real*>(front) + i));
#endif
  Vector<4> fc2[Fc2::ROUNDS];
  real fc3[3];
#pragma unroll
  for (int round = 0; round < Fc2::ROUNDS; ++round) fc2[round] = Fc2::weights(w2, Fc2::has(round) ? round : 0);
#pragma unroll
  for (int i = 0; i < 3; ++i) fc3[i] = warp < 10 && lane < 28 ? w3[(28 * i + lane) * 10 + warp] : 0;
#if STAGED
  if (threadIdx.x == 0) {
    my.image_copy.wait(), my.front_copy.wait();
    my.fc1_copy.start(my.fc1, w1, sizeof my.fc1);  // not sooner, or it would hold the image up
  }
#endif
  __syncthreads();

  conv_pool<6, 3, 32, MAPS1>(my.pooled1, my.image, my.front.filters1, my.front.bias1);
  conv_pool<16, 6, 14, MAPS2>(my.pooled2, my.pooled1, my.front.filters2, my.front.bias2);
#if STAGED
  if (threadIdx.x == 0) my.fc1_copy.wait();
  __syncthreads();
#endif
  const real* fc1 = STAGED ? my.fc1 : w1;
  Fc1::run(my.hidden1, my.pooled2, my.front.bias3, my.image, [&](int round) { return Fc1::weights(fc1, round); });
  Fc2::run(my.hidden2, my.hidden1, my.front.bias4, my.image, [&](int round) { return fc2[round]; });

  if (warp < 10) {  // a warp for each class
    real sum = 0;
#pragma unroll
    for (int i = 0; i < 3; ++i) sum += lane < 28 ? my.hidden2[28 * i + lane] * fc3[i] : 0;
    sum = warp_sum(sum);
    if (lane == 0) my.logits[warp] = sum + my.front.bias5[warp];
  }
  __syncthreads();
  if (warp == 0) {
    const real probability = warp_softmax(my.logits[min(lane, 9)], 10);
    if (lane < 10) y[size_t(blockIdx.x) * 10 + lane] = probability;
  }
}
