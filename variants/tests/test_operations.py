"""The references against plain loops, and the counts and occupancies against known values."""

from itertools import product

import numpy as np
import pytest

from variants import Problem
from variants.cards import Architecture


def random_arrays(problem):
    generator = np.random.default_rng(0)
    return {t.name: generator.normal(size=t.shape) * t.scale for t in problem.with_role("input", "weight")}


@pytest.mark.parametrize("options", ["K=3", "K=2,STRIDE=3", "K=4,STRIDE=2,PAD=2,BIAS=1,RELU=1", "K=1,PAD=3"])
def test_convolution_against_a_plain_loop(options):
    problem = Problem.parse(f"conv:C=2,H=7,W=9,M=3,{options}", 2)
    arrays = random_arrays(problem)
    k, stride, pad = (problem.shape[name] for name in ("K", "STRIDE", "PAD"))
    tops, lefts = (range(-pad, side + pad - k + 1, stride) for side in (7, 9))
    y = np.zeros((2, 3, len(tops), len(lefts)))
    for b, m, h, w in np.ndindex(y.shape):
        total = arrays["bias"][m]
        for c, p, q in product(range(2), range(k), range(k)):
            if 0 <= tops[h] + p < 7 and 0 <= lefts[w] + q < 9:
                total += arrays["x"][b, c, tops[h] + p, lefts[w] + q] * arrays["w"][m, c, p, q]
        y[b, m, h, w] = max(total, 0) if "RELU" in options else total
    assert problem.tensors["y"].shape == y.shape
    np.testing.assert_allclose(problem.operation.reference(problem.shape, arrays)["y"], y, atol=1e-13)


@pytest.mark.parametrize("options", ["BIAS=0", "BIAS=1,RELU=1"])
def test_gemm_against_a_plain_loop(options):
    problem = Problem.parse(f"gemm:K=5,N=4,{options}", 3)
    arrays = random_arrays(problem)
    y = np.zeros((3, 4))
    for b, n in np.ndindex(y.shape):
        total = arrays["bias"][n] + sum(arrays["x"][b, k] * arrays["w"][k, n] for k in range(5))
        y[b, n] = max(total, 0) if "RELU" in options else total
    np.testing.assert_allclose(problem.operation.reference(problem.shape, arrays)["y"], y, atol=1e-13)


@pytest.mark.parametrize(
    ("layer", "batch", "precision", "flops", "bytes_moved"),
    [
        ("conv:C=1,H=86,W=86,M=4,K=7", 1000, "fp32", 2_508_800_000, 4 * (7_396_000 + 25_600_000 + 196 + 4)),
        ("conv:C=4,H=40,W=40,M=16,K=7", 1, "fp64", 7_250_432, 8 * (6400 + 18_496 + 3136 + 16)),
        ("conv:C=1,H=9,W=9,M=1,K=1,STRIDE=4", 1, "fp32", 18, 4 * (9 + 9 + 1 + 1)),  # 9 of 81 pixels are read
        ("gemm:K=4096,N=1000", 2, "fp32", 16_384_000, 4 * (8192 + 2000 + 4_096_000 + 1000)),
    ],
)
def test_flop_and_byte_counts(layer, batch, precision, flops, bytes_moved):
    problem = Problem.parse(layer, batch, precision)
    assert (problem.flops, problem.bytes_moved) == (flops, bytes_moved)


@pytest.mark.parametrize(
    ("arch", "threads", "registers", "shared", "warps", "of"),
    [
        ("sm_90", 256, 32, 0, 64, 64),
        ("sm_90", 256, 33, 0, 48, 64),  # registers come in eights
        ("sm_90", 128, 255, 0, 8, 64),
        ("sm_90", 32, 16, 0, 32, 64),  # at most 32 blocks
        ("sm_90", 1024, 65, 0, 0, 64),
        ("sm_80", 256, 32, 41 * 1024, 24, 64),  # a fourth block lacks only the system's 1 KiB each
        ("sm_86", 1024, 32, 0, 32, 48),
        ("sm_75", 64, 32, 32 * 1024, 4, 32),
        ("sm_70", 320, 37, 0, 40, 64),  # 48 warps' registers hold four blocks of ten
    ],
)
def test_occupancy(arch, threads, registers, shared, warps, of):
    assert Architecture.named(arch).occupancy(threads, registers, shared) == warps / of
