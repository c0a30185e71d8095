/* kernellab
op = "gemm"
idea = "The same pipeline straight from w, for training, where weights change too often to be prepared."
parent = "pipelined"
supports = ["BIAS", "RELU"]
include = ["tile_product.toml"]
define = ["K", "N", "RELU"]
when = [
  "B >= 16 and K * N <= 2**22  # it is meant for the batches and layers of small networks in training",
  "K % DEPTH == 0 and N % BLOCK_COLS == 0  # w is not padded, so the tiles must divide it",
  "BLOCK_ROWS <= max(2 * B, 16) and BLOCK_ROWS % (THREADS // 8) == 0",
  "SPLITS == 1 or (SPLITS <= STEPS and TILES * SPLITS <= 1200)",
]

[params]
SPLITS = [1, 2, 4, 7, 8, 14, 16]

[derived]
STEPS = "K // DEPTH"
N_PADDED = "N"
TILES = "ceil_div(B, BLOCK_ROWS) * (N // BLOCK_COLS)"

[workspace]
partial = "SPLITS * TILES * BLOCK_ROWS * BLOCK_COLS if SPLITS > 1 else 1"

[[launch]]
kernel = "gemm"
args = ["y", "partial", "x", "w", "bias", "B"]
block = ["THREADS"]
grid = ["TILES", "SPLITS"]
shared = "SHARED_BYTES"

[[launch]]
only_if = "SPLITS > 1"
kernel = "add_splits"
args = ["y", "partial", "bias", "B"]
block = [256]
grid = ["ceil_div(B * N, 256)"]
*/
#include "pipelined.cu"
