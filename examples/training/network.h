// A small network that learns digits one image at a time: convolution, ReLU, pooling and a dense layer.
// Each function computes one element, so the CPU loops over it and a kernel gives it to a thread.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <vector>

#ifdef __CUDACC__
#define ANYWHERE __host__ __device__ inline
#else
#define ANYWHERE inline
#endif

const int SIDE = 28, K = 5, MAPS = 8, POOLED = 12, CLASSES = 10;
const int TAPS = MAPS * K * K, FEATURES = MAPS * POOLED * POOLED;
#define RATE 0.02f

struct Example {
  float pixels[SIDE * SIDE];
  int label;
};

struct Network {
  float filters[TAPS], weights[CLASSES][FEATURES];
  float features[FEATURES], gradients[FEATURES], errors[CLASSES], total_error;
  int corners[FEATURES];  // of the window that won each pooling
};

ANYWHERE void convolve(Network& net, const Example& example, int feature) {
  const int map = feature / (POOLED * POOLED), row = feature / POOLED % POOLED, column = feature % POOLED;
  float most = 0;
  int winner = 0;
  for (int window = 0; window < 4; ++window) {
    const int corner = (2 * row + window / 2) * SIDE + 2 * column + window % 2;
    float sum = 0;
    for (int tap = 0; tap < K * K; ++tap) sum += net.filters[map * K * K + tap] * example.pixels[corner + tap / K * SIDE + tap % K];
    if (sum > most) most = sum, winner = corner;
  }
  net.features[feature] = most, net.corners[feature] = winner;
}

// Adds up every `step`th term of a class's score.
ANYWHERE float score(const Network& net, int digit, int first, int step) {
  float sum = 0;
  for (int feature = first; feature < FEATURES; feature += step) sum += net.weights[digit][feature] * net.features[feature];
  return sum;
}

ANYWHERE void judge(Network& net, const Example& example, int digit, float score) {
  net.errors[digit] = 1 / (1 + expf(-score)) - (digit == example.label);
  if (digit == example.label) net.total_error -= net.errors[digit];
}

ANYWHERE void fix_weights(Network& net, int feature) {
  float gradient = 0;
  for (int digit = 0; digit < CLASSES; ++digit) {
    gradient += net.errors[digit] * net.weights[digit][feature];
    net.weights[digit][feature] -= RATE * net.errors[digit] * net.features[feature];
  }
  net.gradients[feature] = net.features[feature] > 0 ? gradient : 0;
}

ANYWHERE void fix_filters(Network& net, const Example& example, int tap) {
  const int first = tap / (K * K) * POOLED * POOLED, offset = tap / K % K * SIDE + tap % K;
  float gradient = 0;
  for (int feature = first; feature < first + POOLED * POOLED; ++feature)
    gradient += net.gradients[feature] * example.pixels[net.corners[feature] + offset];
  net.filters[tap] -= RATE * gradient;
}

inline float noise() { return rand() / float(RAND_MAX) - 0.5f; }

inline void start(Network& net) {
  for (float& tap : net.filters) tap = noise() / 2;
  for (auto& row : net.weights)
    for (float& weight : row) weight = noise() / 16;
}

// The argument is their number. Each class is a noisy bar at a height of its own.
inline std::vector<Example> examples(int count, char** arguments) {
  std::vector<Example> all(count > 1 ? atoi(arguments[1]) : 60);
  for (Example& example : all) {
    example.label = rand() % CLASSES;
    for (int at = 0; at < SIDE * SIDE; ++at) example.pixels[at] = (at / SIDE / 2 == example.label + 2) + noise() / 4;
  }
  return all;
}

inline void print_error(const Network& net, size_t count) { printf("Total error: %.2f\n", 100 * net.total_error / count); }
