"""The wheels of the extra `cuda12`. They lie beside CUDA 13's, which NVIDIA's own search would find first."""

import ctypes
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution, version
from pathlib import Path


@cache
def folder() -> Path | None:
    """None unless CUDA 12 is the one in use, which the version of cuda-bindings decides."""
    try:
        if version("cuda-bindings").startswith("12."):
            return Path(str(distribution("nvidia-cuda-nvrtc-cu12").locate_file("nvidia")))
    except PackageNotFoundError:
        pass
    return None


@cache
def load_nvrtc() -> None:
    """cuda-bindings and CuPy take the NVRTC that is already loaded."""
    if wheels := folder():
        ctypes.CDLL(str(wheels / "cuda_nvrtc" / "lib" / "libnvrtc.so.12"))


def include_folders() -> list[Path]:
    wheels = folder()
    return [wheels / name / "include" for name in ("cuda_runtime", "cuda_nvcc", "cuda_cccl") if wheels]
