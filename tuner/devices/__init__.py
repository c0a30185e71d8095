"""Where kernels run: a GPU through CuPy, or the emulator on the CPU."""
