/* kernellab
op = "simple_cnn"
idea = "One block trains on image after image. The dense weights never leave its registers."

[params]
FAST_SIGMOID = [1, 0]  # the hardware's approximate exp and division, good to about 1e-6

[[launch]]
kernel = "train"
args = ["errors", "new_f", "new_w", "new_f_momentum", "new_w_momentum", "pixels", "labels",
        "f", "w", "f_momentum", "w_momentum", "rates", "B"]
block = [384]
grid = [1]
*/
// A warp takes one of the 12 pooled rows. In it, a lane takes one of the 8 filters and 3 pooled
// pixels, so the eight lanes beside each other read the same pixels and each scheduler has three warps.
constexpr int WARPS = 12, EACH = 3, PITCH = 28;  // a filter's 25 taps are padded to whole vectors

// Adds up each of COUNT values over the lanes that differ in the bits FROM down to TO. Lanes swap
// halves of their values, so each round has half as many to send; a lane ends up with a share of the sums.
template <int COUNT, int FROM, int TO>
__device__ inline void fold(float* values) {
  constexpr int half = (COUNT + 1) / 2;
  const bool is_upper = threadIdx.x & FROM;
#pragma unroll
  for (int i = 0; i < half; ++i) {
    const float low = values[i], high = i + half < COUNT ? values[i + half] : 0;
    values[i] = (is_upper ? high : low) + __shfl_xor_sync(0xffffffff, is_upper ? low : high, FROM);
  }
  if constexpr (FROM > TO) fold<half, FROM / 2, TO>(values);
}

__device__ inline float sigmoid(float x) { return FAST_SIGMOID ? __fdividef(1, 1 + __expf(-x)) : 1 / (1 + expf(-x)); }

__global__ void __launch_bounds__(32 * WARPS)
train(float* errors, float* new_f, float* new_w, float* new_f_momentum, float* new_w_momentum,
      const unsigned char* pixels, const unsigned char* labels, const float* f, const float* w,
      const float* f_momentum, const float* w_momentum, const float* rates, int steps) {
  __shared__ __align__(16) float image[28 * 28], filters[8 * PITCH], logit_parts[10][WARPS];
  __shared__ float filter_parts[WARPS][8 * PITCH];
  const int t = threadIdx.x, warp = t / 32, lane = t % 32, filter = lane % 8, third = lane / 8;
  const float rate = rates[0], momentum = rates[1], decay = rates[2];

  // Besides its share of the pixels, a thread may keep one tap of a filter, and fetch four pixels of each image.
  const bool keeps_tap = t < 8 * PITCH && t % PITCH < 25, fetches = t >= 384 - 196;
  const int tap = t / PITCH * 25 + t % PITCH, first_row = filter * 144 + warp * 12 + third * EACH;
  float my_tap = keeps_tap ? f[tap] : 0, tap_momentum = keeps_tap ? f_momentum[tap] : 0;
  float output_momentum = w_momentum[min(lane, 9)];  // every warp has its own copy, in its first ten lanes
  float dense[EACH][10];
#pragma unroll
  for (int i = 0; i < EACH * 10; ++i) dense[i / 10][i % 10] = w[first_row * 10 + i];

  // Which output's sum `fold` leaves with this lane: fold the numbers 1 to 10 once, and look.
  float numbers[10];
#pragma unroll
  for (int n = 0; n < 10; ++n) numbers[n] = lane == 0 ? n + 1 : 0;
  fold<10, 16, 1>(numbers);
  const int my_output = int(numbers[0]) - 1;

  const unsigned* words = reinterpret_cast<const unsigned*>(pixels) + (t - (384 - 196));
  unsigned word = fetches ? words[0] : 0;
  for (int step = 0; step < steps; ++step) {
    if (t < 8 * PITCH) filters[t] = my_tap;
    if (fetches) {
      constexpr float scale = 1 / 255.f;
      auto pixel = [&](int byte) { return (word >> 8 * byte & 255) * scale; };
      reinterpret_cast<float4*>(image)[t - (384 - 196)] = make_float4(pixel(0), pixel(1), pixel(2), pixel(3));
      word = words[size_t(min(step + 1, steps - 1)) * 196];  // it has a whole step to arrive
    }
    const int label = labels[step];
    __syncthreads();

    // activate: the convolution, ReLU and pooling, and this thread's share of the ten sums.
    float window[6][10], taps[PITCH], z[EACH][4] = {}, pooled[EACH], logits[10] = {};
#pragma unroll
    for (int i = 0; i < PITCH / 4; ++i) {
      const float4 four = reinterpret_cast<const float4*>(filters + filter * PITCH)[i];
      taps[4 * i] = four.x, taps[4 * i + 1] = four.y, taps[4 * i + 2] = four.z, taps[4 * i + 3] = four.w;
    }
#pragma unroll
    for (int i = 0; i < 30; ++i) {
      const float2 two = reinterpret_cast<const float2*>(image + (2 * warp + i / 5) * 28 + 6 * third)[i % 5];
      window[i / 5][i % 5 * 2] = two.x, window[i / 5][i % 5 * 2 + 1] = two.y;
    }
    auto under = [&](int i, int corner, int k) { return window[corner / 2 + k / 5][2 * i + corner % 2 + k % 5]; };
#pragma unroll
    for (int k = 0; k < 25; ++k)
#pragma unroll
      for (int i = 0; i < EACH * 4; ++i) z[i / 4][i % 4] += under(i / 4, i % 4, k) * taps[k];
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
      pooled[i] = fmaxf(fmaxf(fmaxf(z[i][0], z[i][1]), fmaxf(z[i][2], z[i][3])), 0);
#pragma unroll
      for (int n = 0; n < 10; ++n) logits[n] += pooled[i] * dense[i][n];
    }
    fold<10, 16, 1>(logits);
    if (my_output >= 0) logit_parts[my_output][warp] = logits[0];
    __syncthreads();

    // Every warp works out the ten outputs for itself, which is quicker than another barrier.
    const float4* parts = reinterpret_cast<const float4*>(logit_parts[min(lane, 9)]);
    auto total = [](float4 four) { return (four.x + four.y) + (four.z + four.w); };
    const float output = sigmoid(total(parts[0]) + total(parts[1]) + total(parts[2]));
    const float delta = (output - (lane == label)) * output * (1 - output);
    output_momentum = delta + momentum * output_momentum;
    if (t == label) errors[step] = 100 * (1 - output);

    // calc_grads and fix_weights of the dense layer. Each weight is used before it changes.
    float back[EACH] = {};
#pragma unroll
    for (int n = 0; n < 10; ++n) {
      const float delta_n = __shfl_sync(0xffffffff, delta, n);
      const float stride_n = __shfl_sync(0xffffffff, rate * output_momentum, n);
#pragma unroll
      for (int i = 0; i < EACH; ++i) {
        back[i] += delta_n * dense[i][n];
        dense[i][n] = fmaf(-stride_n, pooled[i], fmaf(-decay, dense[i][n], dense[i][n]));
      }
    }

    // calc_grads of the filters. A z that equals its pooled value is a maximum and is not negative.
    float gradient[PITCH] = {};
#pragma unroll
    for (int i = 0; i < EACH * 4; ++i) {
      const float dz = z[i / 4][i % 4] == pooled[i / 4] ? back[i / 4] : 0;
#pragma unroll
      for (int k = 0; k < 25; ++k) gradient[k] += dz * under(i / 4, i % 4, k);
    }
    fold<PITCH, 16, 8>(gradient);
#pragma unroll
    for (int k = 0; k < 7; ++k) filter_parts[warp][filter * PITCH + third * 7 + k] = gradient[k];
    __syncthreads();

    // fix_weights of the filters.
    if (t < 8 * PITCH) {
      float sums[4] = {};
#pragma unroll
      for (int other = 0; other < WARPS; ++other) sums[other % 4] += filter_parts[other][t];
      tap_momentum = (sums[0] + sums[1]) + (sums[2] + sums[3]) + momentum * tap_momentum;
      my_tap -= rate * tap_momentum + decay * my_tap;
    }
  }

  if (keeps_tap) new_f[tap] = my_tap, new_f_momentum[tap] = tap_momentum;
  if (t < 10) new_w_momentum[t] = output_momentum;
#pragma unroll
  for (int i = 0; i < EACH * 10; ++i) new_w[first_row * 10 + i] = dense[i / 10][i % 10];
}
