// The baseline, with no CUDA.
#include "network.h"

int main(int count, char** arguments) {
  static Network net;
  start(net);
  const std::vector<Example> all = examples(count, arguments);
  for (const Example& example : all) {
    for (int feature = 0; feature < FEATURES; ++feature) convolve(net, example, feature);
    for (int digit = 0; digit < CLASSES; ++digit) judge(net, example, digit, score(net, digit, 0, 1));
    for (int feature = 0; feature < FEATURES; ++feature) fix_weights(net, feature);
    for (int tap = 0; tap < TAPS; ++tap) fix_filters(net, example, tap);
  }
  print_error(net, all.size());
}
