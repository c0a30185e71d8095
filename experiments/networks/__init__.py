"""Whole networks: declared as layers, lowered to a schedule of operations, and run by NumPy or by kernels."""
