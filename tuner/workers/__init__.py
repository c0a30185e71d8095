"""The child processes in which kernels are compiled and run, so that no kernel can take the lab down."""
