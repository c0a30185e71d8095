// Dropout's mask is never stored: it is a hash of the element's index and the step's key.
#pragma once

__device__ inline unsigned mix(unsigned bits) {  // MurmurHash3's finaliser
  bits = (bits ^ bits >> 16) * 0x85ebca6b;
  bits = (bits ^ bits >> 13) * 0xc2b2ae35;
  return bits ^ bits >> 16;
}

// 0 for about PERCENT of the elements, and for the others what makes up for them.
__device__ inline real dropout_factor(unsigned key, unsigned index) {
  constexpr long long threshold = (1LL << 32) * PERCENT / 100;
  return mix(mix(index) ^ key) >= threshold ? real(100.0 / (100 - PERCENT)) : 0;
}
