/* kernellab
op = "gemm"
idea = "Split-K in one launch: slices of a block, and blocks of a cluster, share a tile's sum and add up in shared memory."
parent = "pipelined"
include = ["as_pixels.toml", "as_sliced.toml", "sliced/clusters.toml", "sliced/whole_tiles.toml", "sliced/product.toml"]
when = ["UNROLL == 16 or DEPTH >= 16"]

[params]
UNROLL = [16, 8]
*/
// The convolution's kernel, with a row of x for each pixel.
#include "../conv/implicit_gemm/sliced.cu"
