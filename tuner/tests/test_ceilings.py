"""The floor under a problem, on cards other than the one that was recorded."""

from unittest.mock import Mock

import pytest

from tuner.timing.ceilings import Ceilings, measure_ceilings
from variants import Problem, UserError
from variants.model.precision import PRECISIONS

FC7 = Problem.parse("gemm:K=4096,N=4096", 1)  # nearly all of its traffic is reading


def t4(**rates):
    return Ceilings(8e6, 0.25e6, 230e3, 1e6, 1e6, 1, 4 * 2**20, **rates)


def test_a_card_that_others_have_filled_is_named_as_the_cause():
    gpu = Mock(
        **{"allocate.side_effect": MemoryError, "card.memory_bytes": 80 * 2**30, "card.arch.number": 90}
    )
    with pytest.raises(UserError, match=r"needs 2\.0 GiB of its memory"):
        measure_ceilings(gpu)


def test_kernel_that_reads_at_the_read_only_rate_is_not_called_impossible():
    honest_us = FC7.bytes_moved / 280e3
    assert t4().impossible_below_us(FC7) > honest_us  # by the rate of a copy alone
    assert honest_us / 2 < t4(read_bytes=280e3).impossible_below_us(FC7) < honest_us
    assert t4(read_bytes=280e3).floor_us(FC7) == pytest.approx(honest_us, rel=1e-3)


def test_writes_keep_the_rate_of_a_copy():
    outer_product = Problem.parse("gemm:K=1,N=4096", 4096)
    assert t4(read_bytes=280e3).memory_us(outer_product) == outer_product.bytes_moved / 230e3


def test_every_class_has_a_floor():
    ceilings = t4(tf32_flops=30e6, fp16_flops=60e6)
    floors = {name: ceilings.floor_of(120e6, 0, name) for name in PRECISIONS}
    assert floors == {"fp32": 15, "fp64": 480, "tf32x3": 12, "tf32": 4, "fp16": 2, "bf16": 2}


@pytest.mark.gpu
def test_read_only_rate_is_measured(gpu):
    ceilings = gpu.on_gpu(measure_ceilings)
    assert 0.5 < ceilings.read_bytes / ceilings.memory_bytes < 2  # not optimised away
