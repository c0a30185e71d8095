// The POOL x POOL square of x under one pooled element. At the far edges it may be partial.
#pragma once

struct Square {
  int top, left;
  size_t channel;  // where the square's channel starts

  __device__ Square(int pooled)
      : top(pooled / W_OUT % H_OUT * POOL), left(pooled % W_OUT * POOL), channel(size_t(pooled / W_OUT / H_OUT) * H * W) {}

  // Calls `work` with the index of each element.
  template <class Work>
  __device__ void for_each(Work work) const {
    for (int p = 0; p < POOL; ++p)
      for (int q = 0; q < POOL; ++q)
        if (top + p < H && left + q < W) work(channel + size_t(top + p) * W + left + q);
  }

  __device__ real largest(const real* x) const {
    real found = x[channel + size_t(top) * W + left];
    for_each([&](size_t at) { found = max(found, x[at]); });
    return found;
  }
};
