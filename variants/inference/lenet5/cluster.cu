/* kernellab
op = "lenet5"
idea = "A cluster of six blocks for each image: one for each of conv1's channels, and each with a share of the dense weights."
parent = "whole"
when = ["ARCH >= 90  # clusters came with Hopper", "6 * B <= SMS  # with more images, a block for each fills the card"]

[params]
UNROLL = [1, 3]  # conv1's input channels

[derived]
RELU = 1
THREADS = 416

[[launch]]
kernel = "lenet5"
args = ["y", "x", "conv1_weight", "conv1_bias", "conv2_weight", "conv2_bias", "fc1_weight", "fc1_bias",
        "fc2_weight", "fc2_bias", "fc3_weight", "fc3_bias"]
block = ["THREADS"]
grid = ["6 * B"]
shared = 34816
*/
// The blocks exchange sums twice:
//   1. Block c computes channel c of conv1, and that channel's share of every sum in conv2.
//   2. Blocks 0 to 4 each add up the shares under one row of pooled pixels, and multiply these 80 inputs of fc1.
//   3. Block 5 adds up their five shares of fc1, and does the rest.
using real = float;  // for the includes
#include "async_copy.cuh"
#include "dense.cuh"
#include "hopper/exchange.cuh"

constexpr int LAST = 5;
using Fc1 = Dense<80, 120>;
using Fc2 = Dense<120, 84>;

struct Memory {
  float4 conv2_shares[6][80], fc1_shares[5][30];  // by sender
  float image[3][32][32], filter1[3][28], partial[4 * THREADS], filters2[16][25], pooled1[14][14];
  float pooled2[80], hidden1[120], hidden2[84], logits[12], fc2_bias[84], fc3_bias[12];
  Barrier has_shares;
};
static_assert(sizeof(Memory) <= 34816);

// Adds one input channel to the 2 x 2 sums under a pooled pixel.
template <int Side>
__device__ inline void convolve(float (&sums)[4], const float (&in)[Side][Side], int row, int column, const float* filter) {
  Vector<2> window[6][3];
#pragma unroll
  for (int i = 0; i < 18; ++i) window[i / 3][i % 3] = load<2>(&in[2 * row + i / 3][2 * column + i % 3 * 2]);
#pragma unroll
  for (int i = 0; i < 4 * 25; ++i) {
    const int tap = i / 4, down = tap / 5 + i % 4 / 2, across = tap % 5 + i % 2;
    sums[i % 4] += window[down][across / 2].at[across % 2] * filter[tap];
  }
}

__device__ inline float pool(const float (&sums)[4], float bias) {
  return activate(max(max(sums[0], sums[1]), max(sums[2], sums[3])) + bias);
}

// Adds up one column of a matrix of vectors.
template <int Columns>
__device__ inline void add_up(float (&sums)[4], const float4 (*matrix)[Columns], int rows, int column) {
#pragma unroll
  for (int row = 0; row < rows; ++row) {
    const float4 four = matrix[row][column];
    sums[0] += four.x, sums[1] += four.y, sums[2] += four.z, sums[3] += four.w;
  }
}

// The last layer and the softmax. A warp takes a class, and has its weights in registers.
struct Classifier {
  float weights[3];

  __device__ void fetch(const float* w) {
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 3; ++i) weights[i] = warp < 10 && lane < 28 ? w[(28 * i + lane) * 10 + warp] : 0;
  }

  __device__ void run(float* probabilities, const float* in, const float* bias, float* logits) const {
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    if (warp < 10) {
      float sum = 0;
#pragma unroll
      for (int i = 0; i < 3; ++i) sum += lane < 28 ? in[28 * i + lane] * weights[i] : 0;
      sum = warp_sum(sum);
      if (lane == 0) logits[warp] = sum + bias[warp];
    }
    __syncthreads();
    if (warp == 0) {
      const float probability = warp_softmax(logits[min(lane, 9)], 10);
      if (lane < 10) probabilities[lane] = probability;
    }
  }
};

__global__ void __cluster_dims__(6) __launch_bounds__(THREADS, 1)
lenet5(float* y, const float* x, const float* conv1_weight, const float* conv1_bias, const float* conv2_weight,
       const float* conv2_bias, const float* fc1_weight, const float* fc1_bias, const float* fc2_weight,
       const float* fc2_bias, const float* fc3_weight, const float* fc3_bias) {
  extern __shared__ Memory memory[];
  Memory& my = memory[0];
  const int t = threadIdx.x, block = blockIdx.x % 6, image = blockIdx.x / 6;

  // Every read of global memory starts now, in the order of need, so that the block waits for memory only once.
  for (int i = 4 * t; i < 3072; i += 4 * THREADS) copy_async<16>(&my.image[0][0][0] + i, x + image * 3072 + i);
  if (t < 75) copy_async<4>(&my.filter1[t / 25][t % 25], conv1_weight + block * 75 + t);
  if (t < 400) copy_async<4>(&my.filters2[t / 25][t % 25], conv2_weight + (t / 25 * 6 + block) * 25 + t % 25);
  if (t < 84) copy_async<4>(my.fc2_bias + t, fc2_bias + t);
  if (t < 10) copy_async<4>(my.fc3_bias + t, fc3_bias + t);
  commit_copies();
  const float bias1 = conv1_bias[block], bias2 = conv2_bias[t % 16], bias3 = fc1_bias[min(t, 119)];
  if (t == 0) {
    my.has_shares.init(1);
    my.has_shares.arrive_and_expect(block == LAST ? sizeof my.fc1_shares : sizeof my.conv2_shares);
    publish_barriers();
  }
  Vector<4> dense[7];
  Classifier fc3;
#pragma unroll
  for (int round = 0; round < 7; ++round) {
    const int input = min(Fc1::input(round), 79), feature = input % 16 * 25 + block * 5 + input / 16;
    dense[round] = load<4>(block == LAST ? fc2_weight + min(Fc2::input(round), 119) * 84 + t % 21 * 4
                                         : fc1_weight + feature * 120 + t % 30 * 4);
  }
  fc3.fetch(fc3_weight);
  sync_cluster();  // every block's barrier is ready
  wait_for_copies<0>();
  __syncthreads();

  // conv1. Sixteen lanes to a row of 14 keep their reads in different banks.
  if (const int row = t / 16, column = t % 16; row < 14 && column < 14) {
    float sums[4] = {};
    constexpr int unroll = UNROLL;
#pragma unroll unroll
    for (int c = 0; c < 3; ++c) convolve(sums, my.image[c], row, column, load<28>(my.filter1[c]).at);
    my.pooled1[row][column] = pool(sums, bias1);
  }
  __syncthreads();

  // conv2. A thread takes one pooled pixel of one output channel.
  if (const int row = t / 80, column = t / 16 % 5; t < 400) {
    float sums[4] = {};
    convolve(sums, my.pooled1, row, column, my.filters2[t % 16]);
    send_to_block(row, &my.conv2_shares[block][t % 80], sums, my.has_shares);
  }
  my.has_shares.wait(0);

  auto weights_of = [&](int round) { return dense[round]; };
  float sums[4] = {};
  if (block < LAST) {
    if (t < 80) add_up(sums, my.conv2_shares, 6, t), my.pooled2[t] = pool(sums, bias2);
    __syncthreads();
    Fc1::multiply(my.partial, my.pooled2, weights_of);
    if (float share[4] = {}; t < 30) {
      add_up(share, reinterpret_cast<const float4(*)[30]>(my.partial), Fc1::SLICES, t);
      send_to_block(LAST, &my.fc1_shares[block][t], share, my.has_shares);
    }
  } else {
    if (t < 120) {
      float total = bias3;
#pragma unroll
      for (int sender = 0; sender < 5; ++sender) total += reinterpret_cast<const float*>(my.fc1_shares[sender])[t];
      my.hidden1[t] = activate(total);
    }
    __syncthreads();
    Fc2::run(my.hidden2, my.hidden1, my.fc2_bias, my.partial, weights_of);
    fc3.run(y + image * 10, my.hidden2, my.fc3_bias, my.logits);
  }
}
