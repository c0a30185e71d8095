/* kernellab
op = "gemm"
idea = "Hopper's TMA and wgmma, with a producer warp that does all the copying."
parent = "ldmatrix"
include = ["as_pixels.toml", "tensor_layer.toml", "hopper/layer.toml", "hopper/launch.toml", "pixel_maps.toml"]
*/
// The convolution's kernel. Only the copy of x differs, which is in pixel_maps.cuh.
#include "../conv/tensor_cores/wgmma_producer.cu"
