// NVIDIA ships this header in a package of its own, but its two functions are in the runtime.
#pragma once
#include <cuda_runtime_api.h>

extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();
