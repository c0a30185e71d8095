"""Which GPUs there are. Nothing here makes a CUDA context."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tuner.compile import nvrtc
from variants.cards import Architecture

INSTALL_ADVICE = "Install the extra kernellab[cuda13], or kernellab[cuda12] for a driver older than 580."


@dataclass(frozen=True)
class Card:
    index: int
    name: str
    uuid: str
    driver: str
    arch: Architecture
    multiprocessors: int
    l2_bytes: int
    memory_bytes: int

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Keeps every other kernellab on this machine off the card, so that no timing is disturbed."""
        path = Path(tempfile.gettempdir()) / f"kernellab-{self.uuid}.lock"
        # Opening another user's file in /tmp with O_CREAT is refused, even for reading.
        descriptor = os.open(path, os.O_RDONLY | (0 if path.exists() else os.O_CREAT), 0o444)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


@cache
def driver() -> tuple[str, int] | None:
    """The driver's version, and the newest major CUDA version that it runs; None without a driver."""
    import pynvml

    try:
        pynvml.nvmlInit()
        return pynvml.nvmlSystemGetDriverVersion(), pynvml.nvmlSystemGetCudaDriverVersion() // 1000
    except pynvml.NVMLError:
        return None


def obstacle() -> str | None:
    """Why no GPU can be used, with the fix; None if one can."""
    if (found := driver()) is None:
        return "No NVIDIA driver was found. Timing needs an NVIDIA GPU and its driver."
    if (compiler := nvrtc.version()) is None or find_spec("cupy") is None:
        return f"There is an NVIDIA driver, but CuPy or NVRTC is missing. {INSTALL_ADVICE}"
    if compiler[0] > found[1]:
        return f"The driver {found[0]} is too old for CUDA {compiler[0]}. {INSTALL_ADVICE}"
    return None if _visible_cards() else "The driver shows no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES."


def cards() -> tuple[Card, ...]:
    return () if obstacle() else _visible_cards()


@cache
def _visible_cards() -> tuple[Card, ...]:
    from cuda.bindings import driver as api

    def describe(index: int) -> Card:
        _, device = api.cuDeviceGet(index)

        def attribute(name: str) -> int:
            key = getattr(api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(api.cuDeviceGetAttribute(key, device)[1])

        return Card(
            index=index,
            name=api.cuDeviceGetName(256, device)[1].partition(b"\0")[0].decode(),
            uuid=bytes(api.cuDeviceGetUuid(device)[1].bytes).hex(),
            driver=(driver() or ("",))[0],
            arch=Architecture.named(
                10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR")
            ),
            multiprocessors=attribute("MULTIPROCESSOR_COUNT"),
            l2_bytes=attribute("L2_CACHE_SIZE"),
            memory_bytes=api.cuDeviceTotalMem(device)[1],
        )

    if api.cuInit(0)[0] != api.CUresult.CUDA_SUCCESS:
        return ()
    return tuple(map(describe, range(api.cuDeviceGetCount()[1])))
