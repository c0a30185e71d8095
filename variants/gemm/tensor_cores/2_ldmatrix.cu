/* kernellab
op = "gemm"
idea = "Operands move 16 bytes at a time, and ldmatrix loads whole fragments."
parent = "tensor_cores"
include = ["as_pixels.toml", "tensor_layer.toml", "warp_tiles.toml", "ldmatrix_product.toml"]
*/
// The kernel is shared with the convolution: a dense layer is one with a single tap.
#include "ldmatrix_product.cuh"
