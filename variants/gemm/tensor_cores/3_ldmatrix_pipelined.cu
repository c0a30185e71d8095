/* kernellab
op = "gemm"
idea = "Fragments are loaded a slice ahead, also across the barrier, so that the tensor cores never wait for them."
parent = "ldmatrix"
include = ["as_pixels.toml", "tensor_layer.toml", "warp_tiles.toml", "ldmatrix_product.toml", "../conv/tensor_cores/ldmatrix_pipelined.cu"]
*/
// The convolution's kernel, with a row of x for each pixel.
#include "../conv/tensor_cores/ldmatrix_pipelined.cu"
