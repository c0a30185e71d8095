"""What this machine has, and how to get the rest."""

import sys
from dataclasses import dataclass
from importlib.metadata import packages_distributions, version

from tuner.checking.sanitize import sanitizer_path
from tuner.compile import host, nvrtc
from tuner.compile.cache import cache_folder
from tuner.devices.cuda.card import driver, obstacle, visible_cards
from tuner.installation import NEEDS_LINUX, install_command


@dataclass(frozen=True)
class Part:
    name: str
    found: str | None
    advice: str  # for when it is not


def examine() -> list[Part]:
    if sys.platform != "linux":
        return [Part("GPU", None, NEEDS_LINUX), Part("C++ compiler", None, NEEDS_LINUX)]
    found, compiler, distributions = driver(), nvrtc.version(), packages_distributions()
    described = {c.index: f"{c.name}, {c.arch}, {c.memory_bytes / 2**30:.0f} GiB" for c in visible_cards()}
    gpus = "; ".join(f"{index}: {obstacle(index) or text}" for index, text in described.items())
    add_cuda = "See GPU." if found else f"It is needed only with a GPU: `{install_command('cuda13')}`"

    def installed(module: str) -> str | None:
        names = sorted(set(distributions.get(module, ())))
        return ", ".join(f"{name} {version(name)}" for name in names) or None

    return [
        Part("GPU", None if obstacle() else gpus, obstacle() or ""),
        Part("Driver", found and "{}, for CUDA {}".format(*found), "The emulator and reports need none."),
        Part("NVRTC", compiler and "{}.{}".format(*compiler), f"`{install_command('cuda13')}`"),
        Part("CuPy", installed("cupy"), add_cuda),
        Part("C++ compiler", host.compiler() and host.version(), f"The emulator needs one. {host.MISSING}"),
        Part("Peers", installed("torch"), f"To time cuDNN and cuBLAS too: `{install_command('peers')}`"),
        Part("compute-sanitizer", sanitizer_path(), "For `check --sanitize`, install the CUDA Toolkit."),
        Part("Cache", str(cache_folder()), ""),
    ]
