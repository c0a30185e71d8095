/* kernellab
op = "conv"
idea = "A tile in static shared memory, and the weights in constant memory."
when = ["STRIDE == 1", "PAD == 0", "WEIGHTS <= 16384"]

[params]
TILE_WIDTH = [8, 16]

[derived]
SIDE = "TILE_WIDTH + K - 1"
WEIGHTS = "M * C * K * K"

[[launch]]
kernel = "kernel_0"
args = ["y", "x", "M", "C", "H", "W", "K"]
block = ["TILE_WIDTH", "TILE_WIDTH"]
grid = ["ceil_div(W_OUT, TILE_WIDTH)", "ceil_div(H_OUT, TILE_WIDTH)", "B * M"]
constants = { mask = "w" }
*/
__constant__ float mask[WEIGHTS];

extern "C" __global__ void kernel_0(float* __restrict__ y, const float* __restrict__ x,
                                    const int M, const int C, const int H, const int W, const int K) {
  __shared__ float tile[SIDE][SIDE];
  const int b = blockIdx.z / M, m = blockIdx.z % M, tx = threadIdx.x, ty = threadIdx.y;
  const int y0 = blockIdx.y * TILE_WIDTH, x0 = blockIdx.x * TILE_WIDTH;
  const int y1 = y0 + ty, x1 = x0 + tx;
  const bool inside = y1 < H - K + 1 && x1 < W - K + 1;

  float gamma = 0;
  for (int c = 0; c < C; c++) {
    for (int i = ty; i < SIDE; i += TILE_WIDTH)
      for (int j = tx; j < SIDE; j += TILE_WIDTH)
        tile[i][j] = y0 + i < H && x0 + j < W ? x[((b * C + c) * H + y0 + i) * W + x0 + j] : 0.0f;
    __syncthreads();  // the tile is whole

    const float* filter = mask + (m * C + c) * K * K;
    for (int p = 0; p < K; p++)
      for (int q = 0; q < K; q++) gamma += tile[ty + p][tx + q] * filter[p * K + q];
    __syncthreads();  // everyone has read it
  }
  const int index = ((b * M + m) * (H - K + 1) + y1) * (W - K + 1) + x1;
  if (inside) y[index] = gamma;
}
