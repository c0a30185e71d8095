"""The child processes in which kernels are compiled and run, so that a crash or a hang ends only a child."""
