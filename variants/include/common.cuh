// Small pieces that most variants share.
#pragma once
#include "aligned.cuh"
#include "epilogue.cuh"

inline namespace kernellab {

// The layer's last step: ReLU where the layer fuses one, and otherwise nothing.
__device__ inline real activate(real sum) { return activate<RELU ? ACTIVATE_RELU : NO_ACTIVATION>(sum); }

template <int COUNT>
using Vector = Aligned<real, COUNT>;

template <int COUNT>
__device__ inline Vector<COUNT> load(const real* from) {
  return *reinterpret_cast<const Vector<COUNT>*>(from);
}

template <int COUNT>
__device__ inline void store(real* to, Vector<COUNT> values) {
  *reinterpret_cast<Vector<COUNT>*>(to) = values;
}

}  // namespace kernellab
