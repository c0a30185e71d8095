/* kernellab
op = "conv"
idea = "The products at each frequency on tensor cores. The transforms stay in fp32, and the layer then waits for memory."
parent = "fft_fitted"
include = ["tile_product.toml", "fft_fitted.cu"]
when = ["ARCH >= 80  # older cards lack tf32"]
precision = "tf32"

[params]
DEPTH = [32, 16]
STAGES = [3, 4, 2]
JOINED = [1, 0]

[derived]
REGISTERS = "round_up(TILE_ROWS * TILE_COLS + 96, 8)"
ON_TENSOR_CORES = "1"
*/
// tensor_points.cuh has what differs: how a step's operands lie, and how they are multiplied.
#include "fft_fitted.cu"
