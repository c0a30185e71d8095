"""The race detector against CUDA's memory model, in both directions."""

import tomllib
from types import SimpleNamespace

import numpy as np
import pytest

from tuner.compile import Binary, nvrtc
from tuner.devices.emulator import Emulator
from tuner.tests.gallery import FOLDER
from tuner.verdict import Rejected
from variants.cards import HOPPER
from variants.source import Launch

RACY, ORDERED = tomllib.loads((FOLDER / "races.toml").read_text()).values()
PROGRAMS = {name: text for name, (text, _) in RACY.items()} | ORDERED
KERNELS = {name: name.replace("-", "_") + "_kernel" for name in PROGRAMS}
HELPERS = """#include <cuda/atomic>
__device__ void wait(volatile int* flag, int value) { while (*flag != value) {} __threadfence(); }
"""
KERNEL = """__global__ void {}(int* g, int* results) {{
  __shared__ __align__(16) int s[96];
  const int t = threadIdx.x, b = blockIdx.x;
  int mine = s[t] = 0;
  __syncthreads();
  {}
  results[b * 96 + t] = mine;
}}
"""


@pytest.fixture(scope="module")
def launch():
    text = HELPERS + "".join(KERNEL.format(KERNELS[name], body) for name, body in PROGRAMS.items())
    cubin = nvrtc.compile_cubin(text, HOPPER, list(KERNELS.values()), ["--generate-line-info"])
    source, device = (
        SimpleNamespace(locate=str, host=None, course=None, confined=False, is_function=False),
        Emulator(),
    )
    module = device.load(Binary(source, cubin, None, dict.fromkeys(KERNELS.values(), (None, None))))

    def run(name):
        buffers = {array: device.upload(np.zeros(512, np.int32)) for array in ("g", "results")}
        module.launch(Launch(KERNELS[name], tuple(buffers), grid=(3, 1, 1), block=(96, 1, 1)), buffers)

    return run


@pytest.mark.parametrize("name", RACY)
def test_race_is_found(launch, name):
    with pytest.raises(Rejected, match="That is a race") as caught:
        launch(name)
    assert caught.match(RACY[name][1])


@pytest.mark.parametrize("name", ORDERED)
def test_ordered_accesses_raise_no_alarm(launch, name):
    launch(name)
