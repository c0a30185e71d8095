"""The operations that a network needs, besides convolution and GEMM, to classify an image."""
