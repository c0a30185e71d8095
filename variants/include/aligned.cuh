// COUNT neighbouring values, aligned so that they move in as few instructions as possible.
#pragma once

inline namespace kernellab {

template <class Value, int COUNT>
struct alignas(COUNT * sizeof(Value) < 16 ? COUNT * sizeof(Value) : 16) Aligned {
  Value at[COUNT];
};

}  // namespace kernellab
