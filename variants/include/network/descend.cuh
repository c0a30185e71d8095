// One step down the gradient. `rates` holds the learning rate, the momentum and the decay.
#pragma once

__device__ inline real descended(real weight, real gradient, const real* rates) {
  return weight - (rates[0] * gradient + rates[2] * weight);
}
