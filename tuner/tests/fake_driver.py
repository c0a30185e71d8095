"""Stands in for NVIDIA's driver, at the two libraries through which kernellab asks about cards."""

from types import SimpleNamespace

import pynvml
import pytest
from cuda.bindings import driver as api

from tuner.compile import nvrtc
from tuner.devices.cuda import card

MODELS = {"K80": 37, "GTX 1080": 61, "V100": 70, "T4": 75, "A100": 80, "RTX 5090": 120}
DRIVERS = {11: "470.256", 12: "550.54", 13: "580.65"}
COMPILERS = {
    13: ((13, 0), [75, 80, 86, 89, 90, 100, 120]),
    12: ((12, 6), [50, 60, 61, 70, 75, 80, 86, 89, 90]),
}


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Call it with the cards' names, and the major CUDA versions of the driver and of the installed NVRTC."""

    def install(*names, driver=13, cuda=13, exclusive=False):
        def attribute(key, device):
            major, minor = divmod(MODELS[names[device]], 10)
            values = {"CAPABILITY_MAJOR": major, "CAPABILITY_MINOR": minor, "COMPUTE_MODE": 3 * exclusive}
            return next((value for name, value in values.items() if key.name.endswith(name)), 40)

        answers = {
            "cuInit": lambda flags: None,
            "cuDeviceGetCount": lambda: len(names),
            "cuDeviceGet": lambda index: index,
            "cuDeviceGetName": lambda size, device: names[device].encode().ljust(size, b"\0"),
            "cuDeviceGetAttribute": attribute,
            "cuDeviceTotalMem": lambda device: 16 * 2**30,
            "cuDeviceGetUuid": lambda device: SimpleNamespace(bytes=bytes(16)),  # as for slices of one card
            "cuDeviceGetUuid_v2": lambda device: SimpleNamespace(bytes=bytes([device] * 16)),
        }
        for name, answer in answers.items():
            monkeypatch.setattr(api, name, lambda *args, f=answer: (api.CUresult(0), f(*args)), raising=False)
        monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
        monkeypatch.setattr(pynvml, "nvmlSystemGetDriverVersion", lambda: DRIVERS[driver])
        monkeypatch.setattr(pynvml, "nvmlSystemGetCudaDriverVersion", lambda: 1000 * driver + 40)
        monkeypatch.setattr(nvrtc, "version", lambda: COMPILERS[cuda][0])
        monkeypatch.setattr(nvrtc, "architectures", lambda: COMPILERS[cuda][1])
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # where the cards' locks are
        forget()

    def forget():
        card.driver.cache_clear()
        card.visible_cards.cache_clear()

    yield install
    forget()
