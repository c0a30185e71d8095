"""Split-K in one launch: among the slices of a block, and the blocks of a cluster."""

import math
import random

import pytest

from tuner import Status
from variants import Problem, load_variant, render
from variants.cards import Architecture

HOPPER, TURING = Architecture.named("sm_90"), Architecture.named("sm_75")
SMALL = "BLOCK_PIXELS=32,BLOCK_CHANNELS=32,TILE_PIXELS=8"
# Each has another way to read x, to fill its stages or to write y, and ragged edges.
CASES = [
    ("sliced", "conv:C=300,H=4,W=4,M=20,K=1,RELU6=1", f"{SMALL},TILE_CHANNELS=4,SLICES=8,SPLITS=2,DEPTH=4"),
    (
        "sliced",
        "conv:C=44,H=9,W=5,M=27,K=3,PAD=1,STRIDE=2",
        f"{SMALL},TILE_CHANNELS=4,SLICES=8,SPLITS=3,DEPTH=4",
    ),
    (
        "sliced",
        "conv:C=41,H=5,W=4,M=26,K=3x2,DILATION=2x1,LAYOUT=nhwc",
        f"{SMALL},TILE_CHANNELS=4,SLICES=8,DEPTH=4",
    ),
    ("overlapped", "gemm:K=8200,N=28,GELU=1", f"{SMALL},SLICES=16,SPLITS=8"),
    ("sliced_winograd", "conv:C=21,H=5,W=7,M=20,K=3,PAD=1,RELU=1", f"{SMALL},SPLITS=3"),
    (
        "overlapped_winograd",
        "conv:C=60,H=7,W=11,M=30,K=3,PAD=1",
        f"{SMALL},SPLITS=4,DEPTH=8,STAGES=3",
    ),
    ("sliced_rows", "conv:C=3,H=5,W=110,M=14,K=5,STRIDE=2,PAD=1", "BLOCK_CHANNELS=16"),
]


@pytest.mark.parametrize(("name", "layer", "changes"), CASES)
def test_right_where_the_sum_is_divided(judge, name, layer, changes):
    if judge.arch.number != 90:
        pytest.skip("clusters and TMA are Hopper's")
    problem = Problem.parse(f"{layer},BIAS=1,RESIDUAL=1", 2)
    variant = load_variant(name, problem.operation.name)
    verdict = judge.check(
        render(variant, problem, variant.parse_config(changes, variant.first_values), judge.arch)
    )
    assert verdict.status is Status.OK, verdict.message


@pytest.mark.parametrize("arch", [HOPPER, TURING], ids=str)
def test_every_ungrouped_layer_has_a_configuration(arch):
    generator, sliced = random.Random(0), load_variant("sliced")
    for _ in range(30):
        c, m, side, batch = (round(most ** generator.random()) for most in (1024, 1024, 60, 32))
        k, layout = generator.choice([1, 3]), generator.choice(["nchw", "nhwc"])
        problem = Problem.parse(
            f"conv:C={c},H={side},W={side},M={m},K={k},PAD={k // 2}", batch, layout=layout
        )
        assert not sliced.why_not(problem, arch), problem


@pytest.mark.parametrize("batch", [1, 32])
@pytest.mark.parametrize("name", ["sliced", "sliced_winograd"])
@pytest.mark.parametrize(("channels", "side"), [(64, 56), (256, 14), (512, 7)])
def test_the_default_fills_most_of_the_card(name, channels, side, batch):
    problem = Problem.parse(f"conv:C={channels},H={side},W={side},M={channels},K=3,PAD=1", batch)
    (launch,) = render(load_variant(name), problem, arch=HOPPER).launches
    assert math.prod(launch.grid) > 2 / 3 * HOPPER.multiprocessors
