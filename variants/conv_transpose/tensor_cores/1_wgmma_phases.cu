/* kernellab
op = "conv_transpose"
idea = "The producer kernel with a window for each phase, and outputs that go straight to their places in y."
parent = "wgmma_producer"
include = ["as_pixels.toml", "tensor_layer.toml", "hopper/layer.toml", "hopper/launch.toml", "pixel_maps.toml"]
when = [
  "M % (2 * DOWN) == 0  # a lane's channels must be of one phase",
  "not SHIFTS or M % BLOCK_CHANNELS == 0  # and a block's too, if phases have different windows",
]

[derived]
BLOCKS = "min(TILES, max(1, SLOTS // CHANNEL_TILES) * CHANNEL_TILES)"  # so that a block keeps its channels
*/
// The convolution's kernel. What differs is in this operation's as_pixels.cuh, pixel_maps.cuh and layer_output.cuh.
#include "../conv/tensor_cores/wgmma_producer.cu"
