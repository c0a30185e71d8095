"""Split-K in one launch: among the slices of a block, and the blocks of a cluster."""

import math
import random

import pytest

from tuner import Status
from variants import Problem, load_variant, render
from variants.cards import Architecture

HOPPER, TURING = Architecture.named("sm_90"), Architecture.named("sm_75")
EPILOGUE = "BIAS=1,RESIDUAL=1"
# Each has another way to read x or to write y, and ragged edges.
CASES = [
    ("sliced", f"conv:C=140,H=6,W=6,M=20,K=1,{EPILOGUE},RELU6=1", "SLICES=4,SPLITS=2"),
    ("sliced", f"conv:C=44,H=9,W=5,M=27,K=3,PAD=1,STRIDE=2,{EPILOGUE}", "SLICES=4,SPLITS=3"),
    (
        "sliced",
        f"conv:C=30,H=5,W=4,M=26,K=3x2,PAD=2x0,DILATION=2x1,{EPILOGUE},LAYOUT=nhwc",
        "SLICES=4,SPLITS=1",
    ),
    ("sliced", f"gemm:K=380,N=28,{EPILOGUE},GELU=1", "SLICES=4,SPLITS=2"),
    ("sliced_winograd", f"conv:C=21,H=5,W=7,M=20,K=3,PAD=1,{EPILOGUE},RELU=1", "SPLITS=3"),
]


@pytest.mark.parametrize(("name", "layer", "wanted"), CASES)
def test_right_where_the_sum_is_divided(judge, name, layer, wanted):
    problem = Problem.parse(layer, 2)
    variant = load_variant(name, problem.operation.name)
    config = next((c for c in variant.space(problem, judge.arch).candidates if wanted in str(c)), None)
    if config is None and judge.arch.number != 90:
        pytest.skip("clusters are Hopper's")
    verdict = judge.check(render(variant, problem, config, judge.arch))
    assert verdict.status is Status.OK, f"{config}: {verdict.message}"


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
