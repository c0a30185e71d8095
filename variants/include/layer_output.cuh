// Where the sums of gemm/tensor_layer.cuh go. An operation whose outputs lie otherwise has a file of this name.
#pragma once
#include "warp_sums.cuh"

using LayerOutput = Output<real, Y_CHANNELS, Y_PLANE, BIAS, RESIDUAL, ACTIVATION, Y_GAP>;
