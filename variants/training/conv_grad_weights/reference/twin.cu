// The float64 reference on the GPU. The sums are long and may be few, so a warp shares each.
#include "../../../conv/reference/place.cuh"

extern "C" __global__ void reference(double* dw, double* dbias, const real* dy, const real* x) {
  const Index channels = C / GROUPS, terms = channels * K_H * K_W, warps = Index(gridDim.x) * blockDim.x / 32;
  for (Index n = (Index(blockIdx.x) * blockDim.x + threadIdx.x) / 32; n < M * (terms + 1); n += warps) {
    const Index m = n / (terms + 1), term = n % (terms + 1), q = term % K_W, p = term / K_W % K_H;
    const Index c = m / (M / GROUPS) * channels + term / K_W / K_H;
    double sum = 0;
    for (Index b = 0; b < B; ++b)
      for (Index pixel = threadIdx.x % 32; pixel < H_OUT * W_OUT; pixel += 32) {
        const Index row = pixel / W_OUT, i = row * STRIDE_H + p * DILATION_H - PAD_H;
        const Index column = pixel % W_OUT, j = column * STRIDE_W + q * DILATION_W - PAD_W;
        const double gradient = double(dy[place(b, m, row, column, M, H_OUT, W_OUT)]);
        if (term == terms) sum += gradient;
        else if (i >= 0 && i < H && j >= 0 && j < W) sum += gradient * double(x[place(b, c, i, j, C, H, W)]);
      }
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
    if (threadIdx.x % 32 == 0) (term == terms ? dbias[m] : dw[m * terms + term]) = sum;
  }
}
