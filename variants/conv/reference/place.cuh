// Where an element of an image lies, for the float64 references of the convolutions.
using Index = long long;

__device__ Index place(Index b, Index c, Index i, Index j, Index channels, Index rows, Index columns) {
  return NHWC ? ((b * rows + i) * columns + j) * channels + c : ((b * channels + c) * rows + i) * columns + j;
}
