// PTX names a place in shared memory by a 32-bit offset, where C++ has a 64-bit pointer.
#pragma once

inline namespace kernellab {

__device__ inline unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

}  // namespace kernellab
