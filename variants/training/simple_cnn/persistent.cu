/* kernellab
op = "simple_cnn"
idea = "One block trains on image after image. The dense weights never leave its registers."

[params]
LATE_UPDATE = [0, 1]  # update the dense weights while the filters' sums are being waited for

[[launch]]
kernel = "train"
args = ["errors", "new_f", "new_w", "new_f_momentum", "new_w_momentum", "pixels", "labels",
        "f", "w", "f_momentum", "w_momentum", "rates", "B"]
block = [384]
grid = [1]
shared = "8 * 1444 * 4"
*/
#include "pieces.cuh"

// A warp takes one of the 12 pooled rows. In it, a lane takes one of the 8 filters and 3 pooled
// pixels, so the eight lanes beside each other read the same pixels and each scheduler has three warps.
constexpr int WARPS = 12, THREADS = 32 * WARPS, EACH = 3;
constexpr int PITCH = 28;                     // a filter's 25 taps, padded to whole vectors
constexpr int FIRST_FETCHER = THREADS - 196;  // the last threads each fetch four pixels of an image

// The dense weights pass through shared memory, so that global memory sees whole vectors side by side.
__device__ inline float4& staged(float* staging, int vector) {
  return reinterpret_cast<float4*>(staging)[vector + vector / 360];
}

__global__ void __launch_bounds__(THREADS)
train(float* errors, float* new_f, float* new_w, float* new_f_momentum, float* new_w_momentum,
      const unsigned char* pixels, const unsigned char* labels, const float* f, const float* w,
      const float* f_momentum, const float* w_momentum, const float* rates, int steps) {
  extern __shared__ __align__(16) float staging[];
  __shared__ __align__(16) float image[28 * 28], filters[8 * PITCH], logit_parts[10][WARPS];
  __shared__ float filter_parts[WARPS][8 * PITCH];
  const int t = threadIdx.x, warp = t / 32, lane = t % 32, filter = lane % 8, third = lane / 8;
  const float rate = rates[0], momentum = rates[1], decay = rates[2];

  // Each image is fetched a whole step before it is stored, which hides the wait for global memory.
  auto fetch = [&](int step) {
    const unsigned* words = reinterpret_cast<const unsigned*>(pixels) + size_t(min(step, steps - 1)) * 196;
    return t >= FIRST_FETCHER ? words[t - FIRST_FETCHER] : 0;
  };
  auto store_image = [&](unsigned word) {
    if (t >= FIRST_FETCHER) reinterpret_cast<float4*>(image)[t - FIRST_FETCHER] = to_input(word);
  };
  const bool keeps_tap = t < 8 * PITCH && t % PITCH < 25;
  const int tap = t / PITCH * 25 + t % PITCH;
  float my_tap = keeps_tap ? f[tap] : 0, tap_momentum = keeps_tap ? f_momentum[tap] : 0;
  float output_momentum = w_momentum[min(lane, 9)];  // every warp has its own copy, in its first ten lanes
  unsigned word = fetch(1);
#pragma unroll
  for (int i = t; i < 2880; i += THREADS) staged(staging, i) = reinterpret_cast<const float4*>(w)[i];
  store_image(fetch(0));
  __syncthreads();

  float* my_rows = staging + filter * 1444 + (warp * 12 + third * EACH) * 10;
  const float* corner = image + 2 * warp * 28 + 6 * third;
  float dense[EACH][10];
  Window<EACH> window;
#pragma unroll
  for (int i = 0; i < EACH * 10; ++i) dense[i / 10][i % 10] = my_rows[i];
  window.load(corner);
  // Decay shrinks all dense weights alike, so it goes into one factor: a weight is `shrunk * dense[i][n]`.
  float shrunk = 1;

  const int my_output = folded_index(lane);

  for (int step = 0; step < steps; ++step) {
    const int label = labels[step];
    if (t < 8 * PITCH) filters[t] = my_tap;
    __syncthreads();

    // activate: the convolution, ReLU and pooling, and this thread's share of the ten sums.
    float z[EACH * 4] = {}, pooled[EACH], logits[10] = {};
#pragma unroll
    for (int k = 0; k < 25; ++k) {
      const float4 four = reinterpret_cast<const float4*>(filters + filter * PITCH)[k / 4];
      const float weight = k % 4 == 0 ? four.x : k % 4 == 1 ? four.y : k % 4 == 2 ? four.z : four.w;
#pragma unroll
      for (int i = 0; i < EACH * 4; ++i) z[i] += window.under(i, k) * weight;
    }
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
      pooled[i] = pool(z + 4 * i);
#pragma unroll
      for (int n = 0; n < 10; ++n) logits[n] += pooled[i] * dense[i][n];
    }
    fold<10, 16, 1>(logits);
    store_image(word), word = fetch(step + 2);
    if (my_output < 10) logit_parts[my_output][warp] = logits[0];
    __syncthreads();

    // Every warp works out the ten outputs for itself, which is quicker than another barrier.
    const float4* parts = reinterpret_cast<const float4*>(logit_parts[min(lane, 9)]);
    auto total = [](float4 four) { return (four.x + four.y) + (four.z + four.w); };
    const float logit = shrunk * (total(parts[0]) + total(parts[1]) + total(parts[2]));
    const float output = sigmoid(logit);
    const float delta = (output - (lane == label)) * output * (1 - output);
    output_momentum = delta + momentum * output_momentum;
    if (t == label) errors[step] = 100 * (1 - output);

    // calc_grads.
    float back[EACH] = {}, gradient[25] = {};
#pragma unroll
    for (int n = 0; n < 10; ++n) {
      const float delta_n = __shfl_sync(0xffffffff, shrunk * delta, n);
#pragma unroll
      for (int i = 0; i < EACH; ++i) back[i] += delta_n * dense[i][n];
    }
    shrunk = fmaf(-decay, shrunk, shrunk);
    auto update_dense = [&] {
      const float my_stride = __fdividef(rate * output_momentum, shrunk);
#pragma unroll
      for (int n = 0; n < 10; ++n) {
        const float stride = __shfl_sync(0xffffffff, my_stride, n);
#pragma unroll
        for (int i = 0; i < EACH; ++i) dense[i][n] -= stride * pooled[i];
      }
    };
    if (!LATE_UPDATE) update_dense();
#pragma unroll
    for (int k = 0; k < 25; ++k)
#pragma unroll
      for (int i = 0; i < EACH * 4; ++i)
        gradient[k] += (z[i] == pooled[i / 4] ? back[i / 4] : 0) * window.under(i, k);
    window.load(corner);  // the next image's
    fold<25, 16, 8>(gradient);
#pragma unroll
    for (int k = 0; k < 7; ++k) filter_parts[warp][filter * PITCH + 4 * k + my_output % 4] = gradient[k];
    __syncthreads();

    // fix_weights.
    float sums[4] = {};
#pragma unroll
    for (int other = 0; other < WARPS; ++other) sums[other % 4] += t < 8 * PITCH ? filter_parts[other][t] : 0;
    if (LATE_UPDATE) update_dense();
    tap_momentum = (sums[0] + sums[1]) + (sums[2] + sums[3]) + momentum * tap_momentum;
    my_tap -= rate * tap_momentum + decay * my_tap;
  }

  if (keeps_tap) new_f[tap] = my_tap, new_f_momentum[tap] = tap_momentum;
  if (t < 10) new_w_momentum[t] = output_momentum;
#pragma unroll
  for (int i = 0; i < EACH * 10; ++i) my_rows[i] = shrunk * dense[i / 10][i % 10];
  __syncthreads();
#pragma unroll
  for (int i = t; i < 2880; i += THREADS) reinterpret_cast<float4*>(new_w)[i] = staged(staging, i);
}
