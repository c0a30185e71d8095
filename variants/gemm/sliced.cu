/* kernellab
op = "gemm"
idea = "Split-K in one launch: slices of a block, and blocks of a cluster, share a tile's sum and add up in shared memory."
parent = "pipelined"
include = ["as_pixels.toml", "as_sliced.toml", "sliced/product.toml"]
*/
// The convolution's kernel, with a row of x for each pixel.
#include "../conv/sliced.cu"
