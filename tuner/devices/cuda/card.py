"""Which GPUs there are, and whether the installed CUDA can serve them. Listing them makes no context."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tuner.compile import nvrtc
from tuner.installation import NEEDS_LINUX, install_command
from variants import UserError
from variants.cards import HOPPER, Architecture

OLDEST, OLDEST_FOR_CUDA_13 = 60, 75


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
    is_exclusive: bool = False  # in exclusive-process mode, which allows one context at a time

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Keeps every other kernellab on this machine off the card, so that no timing is disturbed."""
        import fcntl  # which Windows lacks

        path = Path(tempfile.gettempdir()) / f"kernellab-gpu-{self.uuid}.lock"
        try:
            # Created apart, because O_CREAT on another user's file in /tmp is refused.
            with suppress(FileExistsError), path.open("x") as new:
                os.fchmod(new.fileno(), 0o666)  # for every user, whatever the umask
            descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW)  # NFS locks only what is open for writing
        except OSError as error:
            raise UserError(f"Cannot open {path}: {error.strerror}. Delete it, or set TMPDIR.") from None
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


def obstacle(index: int | None = None) -> str | None:
    """Why that GPU, or by default any GPU, cannot be used, with the fix; None if it can."""
    if sys.platform != "linux":
        return NEEDS_LINUX
    if (found := driver()) is None:
        return "No NVIDIA driver was found. Timing needs an NVIDIA GPU and its driver."
    if found[1] < 12:
        return f"The driver {found[0]} is too old. Install 525 or newer."
    if not (visible := visible_cards()):
        return "The driver shows no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES."
    reasons = [_why_unusable(card, found[1]) for card in visible]
    if index is None:
        return reasons[0] if all(reasons) else None
    if not 0 <= index < len(visible):
        return f"There is no GPU {index}. Choose from 0 to {len(visible) - 1}."
    return reasons[index]


def cards() -> tuple[Card, ...]:
    """Returns the cards that can be used."""
    return () if obstacle() else tuple(card for card in visible_cards() if not obstacle(card.index))


def local_architecture() -> Architecture:
    """That of this machine's GPU or, without one, of the recorded results."""
    return next((card.arch for card in cards()), HOPPER)


def _why_unusable(card: Card, driver_cuda: int) -> str | None:
    compiler, number = nvrtc.version(), card.arch.number
    if number < OLDEST:
        return f"The {card.name} is {card.arch}, and kernellab needs sm_{OLDEST} or newer."
    if number > HOPPER.number and driver_cuda < 13:  # the extra cuda12 ends at Hopper
        return f"The {card.name} needs CUDA 13, and so a driver from 580. This one is {card.driver}."
    cuda = 13 if driver_cuda >= 13 and number >= OLDEST_FOR_CUDA_13 else 12
    if compiler is None or find_spec("cupy") is None:
        cause = "CuPy or NVRTC is missing."
    elif compiler[0] > driver_cuda:
        cause = f"The driver {card.driver} is too old for CUDA {compiler[0]}."
    elif number in nvrtc.architectures():
        return None
    else:
        cause = f"CUDA {compiler[0]}.{compiler[1]} cannot compile for the {card.name} ({card.arch})."
        if compiler[0] == cuda:
            return cause
    return f"{cause} Use CUDA {cuda}: `{install_command(f'cuda{cuda}')}`"


@cache
def visible_cards() -> tuple[Card, ...]:
    if sys.platform != "linux" or (found := driver()) is None:
        return ()
    from cuda.bindings import driver as api

    def describe(index: int) -> Card:
        _, device = api.cuDeviceGet(index)

        def attribute(name: str) -> int:
            key = getattr(api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(api.cuDeviceGetAttribute(key, device)[1])

        number = 10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR")
        # In CUDA 12, only the second version tells the MIG slices of a card apart.
        uuid = getattr(api, "cuDeviceGetUuid_v2", api.cuDeviceGetUuid)(device)[1]
        return Card(
            index=index,
            name=api.cuDeviceGetName(256, device)[1].partition(b"\0")[0].decode(),
            uuid=bytes(uuid.bytes).hex(),
            driver=found[0],
            arch=Architecture.named(number, attribute("MULTIPROCESSOR_COUNT"))
            if number >= OLDEST
            else Architecture(number, 0, 0, 0),
            multiprocessors=attribute("MULTIPROCESSOR_COUNT"),
            l2_bytes=attribute("L2_CACHE_SIZE"),
            memory_bytes=api.cuDeviceTotalMem(device)[1],
            is_exclusive=attribute("COMPUTE_MODE") == api.CUcomputemode.CU_COMPUTEMODE_EXCLUSIVE_PROCESS,
        )

    if api.cuInit(0)[0] != api.CUresult.CUDA_SUCCESS:
        return ()
    return tuple(map(describe, range(api.cuDeviceGetCount()[1])))
