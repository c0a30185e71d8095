// The Tensor Memory Accelerator (TMA): one thread asks for a whole tile, and the hardware works out the addresses,
// fills what lies outside the tensor with zeros, and counts the bytes off on a barrier.
#pragma once
#include "barrier.cuh"

inline namespace kernellab {

// Describes a tensor and the size of its tiles. The header's [tensor_map] makes one.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

// True in one lane of a warp. Unlike a test of the lane's number, it lets the compiler know that there is only one.
__device__ inline bool is_elected() {
  unsigned elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

// A run of memory. Both addresses, and the size, are multiples of 16.
__device__ inline void copy_bytes(void* to, const void* from, int bytes, Barrier& barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               ::"r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(&barrier)) : "memory");
}

// The tile of a matrix that starts at `row` and `column`.
__device__ inline void copy_tile(void* to, const TensorMap& map, int row, int column, Barrier& barrier) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], [%2];"
               ::"r"(shared_address(to)), "l"(&map), "r"(shared_address(&barrier)), "r"(column), "r"(row) : "memory");
}

// A tile of the im2col matrix of NHWC images. The first window has its corner at `top` and `left`, and TMA
// steps on from there, across rows and images. Of each window it takes the pixel `down` and `right` of the corner.
__device__ inline void copy_im2col(void* to, const TensorMap& map, int image, int top, int left, int channel,
                                   unsigned short down, unsigned short right, Barrier& barrier) {
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};"
               ::"r"(shared_address(to)), "l"(&map), "r"(shared_address(&barrier)), "r"(channel), "r"(left), "r"(top),
               "r"(image), "h"(right), "h"(down) : "memory");
}

}  // namespace kernellab
