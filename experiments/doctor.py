"""What this machine has, and how to get the rest."""

from dataclasses import dataclass
from importlib.metadata import packages_distributions, version

from experiments import peers
from tuner.compile import host, nvrtc
from tuner.compile.cache import cache_folder
from tuner.devices.cuda import card
from tuner.validate.sanitize import sanitizer_path


@dataclass(frozen=True)
class Part:
    name: str
    found: str | None
    advice: str  # for when it is not


def examine() -> list[Part]:
    driver, compiler = card.driver(), nvrtc.version()
    gpus = "; ".join(f"{c.index}: {c.name}, {c.arch}, {c.memory_bytes / 2**30:.0f} GiB" for c in card.cards())
    distributions = packages_distributions()

    def installed(module: str) -> str | None:
        names = sorted(set(distributions.get(module, ())))
        return ", ".join(f"{name} {version(name)}" for name in names) or None

    return [
        Part("GPU", gpus or None, f"{card.obstacle()} The emulator and the recorded times need none."),
        Part("Driver", driver and "{}, for CUDA {}".format(*driver), "Install NVIDIA's, 580 or newer."),
        Part("NVRTC", compiler and "{}.{}".format(*compiler), card.INSTALL_ADVICE),
        Part("CuPy", installed("cupy"), card.INSTALL_ADVICE),
        Part("C++ compiler", host.compiler() and host.version(), f"The emulator needs one. {host.MISSING}"),
        Part("Peers", installed("torch"), peers.INSTALL_ADVICE),
        Part("compute-sanitizer", sanitizer_path(), "For `check --sanitize`, install the CUDA Toolkit."),
        Part("Cache", str(cache_folder()), ""),
    ]
