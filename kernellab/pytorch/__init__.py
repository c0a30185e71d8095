"""Tuned kernels in the place of PyTorch's modules."""
