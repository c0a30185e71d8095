/* kernellab
op = "conv"
idea = "Channels last, so that operands move 16 bytes at a time and ldmatrix loads whole fragments."
parent = "tensor_cores"
include = ["as_pixels.toml", "gap.toml", "tensor_layer.toml", "warp_tiles.toml", "ldmatrix_product.toml"]
*/
// The kernel is shared with the dense layer. All that is particular to a convolution is `Window`, in as_pixels.cuh.
#include "ldmatrix_product.cuh"
