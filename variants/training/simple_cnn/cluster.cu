/* kernellab
op = "simple_cnn"
idea = "A cluster of eight blocks, one for each filter. All that they tell each other is ten sums a step."
parent = "persistent"
when = ["ARCH >= 90  # clusters came with Hopper"]

[params]
EARLY_MASK = [1, 0]  # work on the filter's gradient while the sums are in the post

[[launch]]
kernel = "train"
args = ["errors", "new_f", "new_w", "new_f_momentum", "new_w_momentum", "pixels", "labels",
        "f", "w", "f_momentum", "w_momentum", "rates", "B"]
block = [160]
grid = [8]
shared = 5120
*/
#include "mailbox.cuh"
#include "pieces.cuh"

constexpr int WARPS = 5;  // a thread for each of the filter's 144 pooled pixels, and 16 that idle

struct Memory {
  float4 image[196], logit_parts[WARPS][3];
  float filter_parts[WARPS][32];
  Mailbox<8, 3> mailbox;
};
static_assert(sizeof(Memory) <= 5120);

__global__ void __cluster_dims__(8) __launch_bounds__(32 * WARPS)
train(float* errors, float* new_f, float* new_w, float* new_f_momentum, float* new_w_momentum,
      const unsigned char* pixels, const unsigned char* labels, const float* f, const float* w,
      const float* f_momentum, const float* w_momentum, const float* rates, int steps) {
  Memory& my = block_memory<Memory>();
  const int t = threadIdx.x, warp = t / 32, lane = t % 32, filter = blockIdx.x, pixel = min(t, 143);
  const float rate = rates[0], momentum = rates[1], decay = rates[2];
  const float* corner = reinterpret_cast<const float*>(my.image) + pixel / 12 * 56 + pixel % 12 * 2;

  // Each warp has its own copy of the filter and of the outputs' momentum, a lane for each value.
  const int tap = filter * 25 + min(lane, 24);
  float my_tap = f[tap], tap_momentum = f_momentum[tap], output_momentum = w_momentum[min(lane, 9)], dense[10];
#pragma unroll
  for (int n = 0; n < 10; ++n) dense[n] = t < 144 ? w[(filter * 144 + t) * 10 + n] : 0;

  // Each image and label is fetched a whole step ahead, which hides the wait for global memory.
  uint2 words;
  int next_label;
  auto fetch = [&](int step) {
    words = reinterpret_cast<const uint2*>(pixels)[size_t(min(step, steps - 1)) * 98 + min(t, 97)];
  };
  auto store_image = [&] {
    if (t < 98) my.image[2 * t] = to_input(words.x), my.image[2 * t + 1] = to_input(words.y);
  };
  fetch(0), store_image(), fetch(1), next_label = labels[0];
  my.mailbox.open();

  for (int step = 0; step < steps; ++step) {
    const int label = next_label;
    next_label = labels[min(step + 1, steps - 1)];

    // activate: the convolution, ReLU and pooling, and this filter's share of the ten sums.
    Window<1> window;
    window.load(corner);
    float z[4] = {}, logits[10];
#pragma unroll
    for (int k = 0; k < 25; ++k) {
      const float weight = __shfl_sync(0xffffffff, my_tap, k);
#pragma unroll
      for (int i = 0; i < 4; ++i) z[i] += window.under(i, k) * weight;
    }
    const float pooled = t < 144 ? pool(z) : 0;
#pragma unroll
    for (int n = 0; n < 10; ++n) logits[n] = pooled * dense[n];
    fold<10, 16, 1>(logits);
    if (folded_index(lane) < 12) reinterpret_cast<float*>(my.logit_parts[warp])[folded_index(lane)] = logits[0];
    __syncthreads();
    if (warp == WARPS - 2 && lane < 8 * 3) {
      float4 sum = {};
#pragma unroll
      for (int other = 0; other < WARPS; ++other) {
        const float4 part = my.logit_parts[other][lane % 3];
        sum.x += part.x, sum.y += part.y, sum.z += part.z, sum.w += part.w;
      }
      my.mailbox.send(step, lane / 3, lane % 3, sum);
    }

    // The filter's gradient is this sum of windows times a factor that is still to come.
    float gradient[25] = {};
    auto add_windows = [&](float factor) {
#pragma unroll
      for (int i = 0; i < 4 * 25; ++i)
        gradient[i % 25] += (z[i / 25] == pooled ? factor : 0) * window.under(i / 25, i % 25);
    };
    store_image(), fetch(step + 2);
    if (EARLY_MASK) add_windows(1);

    const float* mail = reinterpret_cast<const float*>(my.mailbox.receive(step)) + min(lane, 9);
    auto two_blocks = [&](int first) { return mail[12 * first] + mail[12 * first + 12]; };
    const float output = sigmoid((two_blocks(0) + two_blocks(2)) + (two_blocks(4) + two_blocks(6)));
    const float delta = (output - (lane == label)) * output * (1 - output);
    output_momentum = delta + momentum * output_momentum;
    if (filter == 0 && t == label) errors[step] = 100 * (1 - output);

    // calc_grads, and fix_weights of the dense layer. Each weight is used before it changes.
    float back = 0;
#pragma unroll
    for (int n = 0; n < 10; ++n) {
      back += __shfl_sync(0xffffffff, delta, n) * dense[n];
      dense[n] -= __shfl_sync(0xffffffff, rate * output_momentum, n) * pooled + decay * dense[n];
    }
    if (!EARLY_MASK) add_windows(back);
#pragma unroll
    for (int k = 0; k < 25; ++k) gradient[k] *= EARLY_MASK ? back : 1;
    fold<25, 16, 1>(gradient);
    my.filter_parts[warp][folded_index(lane)] = gradient[0];
    __syncthreads();

    // fix_weights of the filter.
    tap_momentum *= momentum;
#pragma unroll
    for (int other = 0; other < WARPS; ++other) tap_momentum += my.filter_parts[other][lane];
    my_tap -= rate * tap_momentum + decay * my_tap;
  }

  cluster_barrier();  // no block leaves while mail is on its way
  if (t < 25) new_f[tap] = my_tap, new_f_momentum[tap] = tap_momentum;
  if (filter == 0 && t < 10) new_w_momentum[t] = output_momentum;
#pragma unroll
  for (int n = 0; n < 10; ++n)
    if (t < 144) new_w[(filter * 144 + t) * 10 + n] = dense[n];
}
