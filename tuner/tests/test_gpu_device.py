"""The tuner's own GPU code against NumPy and the driver."""

import numpy as np
import pytest

from tuner.compile import build
from tuner.devices.base import Deviation
from tuner.devices.cuda.card import cards
from tuner.timing.baseline import time_baseline
from tuner.validate.validator import Validator
from variants import Problem, load_variant, render

LAYERS = ["conv:C=3,H=17,W=23,M=5,K=4,STRIDE=3,PAD=2,BIAS=1,RELU=1", "gemm:K=131,N=67,BIAS=1,RELU=1"]
WITH_TWINS = [
    *LAYERS,
    *(f"conv_{op}:C=4,H=9,W=11,M=6,K=2x3,STRIDE=2x1,PAD=1,GROUPS=2" for op in ("transpose", "grad_input")),
]


@pytest.fixture(scope="module")
def device():
    from tuner.devices.cuda.device import Gpu

    return Gpu(cards()[0])


@pytest.mark.parametrize("layer", LAYERS)
def test_the_c_baseline_computes_the_layer(layer):
    assert 0 < time_baseline(Problem.parse(layer, 3)).rel_error < 1e-6


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "fp64"])
@pytest.mark.parametrize("layer", WITH_TWINS)
def test_the_reference_s_twin_agrees_with_numpy(device, layer, precision):
    problem = Problem.parse(layer, 3, precision)
    given = Validator(device, problem, seed=1).first.given
    assert device.uses_numpy(problem)
    twin, numpy = (
        next(iter(reference(problem, given).values())).read()
        for reference in (device.reference_by_twin, device.reference)
    )
    assert np.abs(numpy).max() > 1
    np.testing.assert_allclose(twin, numpy, rtol=0, atol=1e-13)


@pytest.mark.gpu
def test_the_card_judges_elements_as_numpy_does(device):
    expected = np.random.default_rng(0).normal(size=3_000_001)
    got = expected.astype(np.float32)
    got[[2_999_999, 1_234_567]] += 0.01
    on_card = device.upload(got).deviation(device.upload(expected), 1e-4, 1.0)
    assert (on_card.wrong, on_card.first_wrong) == (2, 1_234_567)
    assert on_card.error == pytest.approx(Deviation.between(got, expected, 1e-4, 1.0).error)


@pytest.mark.gpu
def test_random_inputs_are_signed_and_differ_by_seed(device):
    first, second = (device.allocate(100_000, np.float32) for _ in range(2))
    first.randomize(1, 0.5)
    second.randomize(2, 0.5)
    assert (first.read().mean(), first.read().std()) == pytest.approx((0, 0.5), abs=0.01)
    assert abs(np.corrcoef(first.read(), second.read())[0, 1]) < 0.02


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["naive", "coarsened", "specialized", "implicit"])
def test_occupancy_is_the_driver_s(device, name):
    from cupy.cuda import driver

    arch = device.card.arch
    binary = build(render(load_variant(name), Problem.parse("conv:C=4,H=40,W=40,M=16,K=7", 8), arch=arch))
    (launch,), used, module = binary.source.launches, binary.resources, device.load(binary)
    blocks = driver.occupancyMaxActiveBlocksPerMultiprocessor(
        module.function(launch.kernel).ptr, launch.threads, launch.shared
    )
    assert arch.resident_blocks(used.threads, used.registers, used.shared_bytes) == blocks
