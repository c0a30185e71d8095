/* kernellab
op = "gemm"
idea = "Split-K for few rows: the blocks of a cluster share one tile's sum, and add up through shared memory."
parent = "wgmma_producer"
include = ["as_pixels.toml", "tensor_layer.toml", "hopper/layer.toml", "hopper/launch.toml", "pixel_maps.toml", "../conv/tensor_cores/wgmma_split.cu"]
*/
// The convolution's kernel. Only the copy of x differs, which is in pixel_maps.cuh.
#include "../conv/tensor_cores/wgmma_split.cu"
