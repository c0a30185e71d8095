// Small pieces that most variants share.
#pragma once

// The layer's last step: ReLU where the layer fuses one, and otherwise nothing.
__device__ inline real activate(real sum) { return RELU && sum < 0 ? real(0) : sum; }

// COUNT neighbouring values, aligned so that they move in as few instructions as possible.
template <int COUNT>
struct alignas(COUNT * sizeof(real) < 16 ? COUNT * sizeof(real) : 16) Vector {
  real at[COUNT];
};

template <int COUNT>
__device__ inline Vector<COUNT> load(const real* from) {
  return *reinterpret_cast<const Vector<COUNT>*>(from);
}

template <int COUNT>
__device__ inline void store(real* to, Vector<COUNT> values) {
  *reinterpret_cast<Vector<COUNT>*>(to) = values;
}
