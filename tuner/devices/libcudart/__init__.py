"""A stand-in for CUDA's runtime library, which sends the kernels of unchanged host code to the emulator."""
