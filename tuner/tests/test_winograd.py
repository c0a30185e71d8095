"""Winograd convolution in two dimensions and in one: every tile on awkward shapes, and on AlexNet."""

import pytest

from experiments import find_problem
from tuner import Status
from variants import Problem, load_variant, render
from variants.cards import HOPPER

WINOGRAD = load_variant("winograd", "conv")

# (layer, batch, tile). The emulator checks that tile, and the card every legal one.
AWKWARD = [
    ("conv:K=3,C=17,H=13,W=9,M=9,PAD=1,BIAS=1,RELU=1", 7, 3),  # a block's bands end within an image
    ("conv:K=3,C=4,H=3,W=523,M=8", 1, 2),  # more tiles across than threads
    ("conv:K=3,C=5,H=2,W=1,M=65,PAD=7,BIAS=1", 2, 4),  # tiles wholly in the padding
    ("conv:K=3,C=193,H=13,W=13,M=8,PAD=1", 1, 5),  # channels in two uneven pieces
    ("conv:K=5,C=7,H=9,W=14,M=10,PAD=2,BIAS=1,RELU=1", 2, 4),
    ("conv:K=5,C=8,H=5,W=6,M=8", 35, 3),  # images smaller than a tile's window
    ("conv:K=5,C=9,H=11,W=4,M=8,PAD=1,RELU=1", 1, 2),
]


def legal_tiles(problem):
    return sorted({config["TILE"] for config in WINOGRAD.space(problem, HOPPER).candidates})


def assert_right(judge, cases):
    """Checks the first configuration of each (problem, tile), and asks for a margin on the tolerance."""
    futures = []
    for problem, tile in cases:
        config = next(c for c in WINOGRAD.space(problem, judge.arch).candidates if c["TILE"] == tile)
        futures.append(judge.submit(judge.check, render(WINOGRAD, problem, config, judge.arch)))
    for (problem, tile), future in zip(cases, futures, strict=True):
        verdict = future.result()
        assert verdict.status is Status.OK, f"{problem} TILE={tile}: {verdict}"
        assert verdict.rel_error < 0.6 * problem.precision.tolerance, f"{problem} TILE={tile}"


def test_right_on_awkward_shapes(judge):
    cases = []
    for layer, batch, tile in AWKWARD:
        problem = Problem.parse(layer, batch)
        cases += [(problem, each) for each in (legal_tiles(problem) if judge.card else [tile])]
    assert_right(judge, cases)


@pytest.mark.parametrize(
    ("sizes", "tiles"),
    [("K=3,C=384", [2, 3, 4, 5]), ("K=5,C=96", [2, 3, 4]), ("K=3,C=4000", [2, 3, 4]), ("K=5,C=4000", [2])],
)
def test_only_tiles_that_are_accurate_enough_are_legal(sizes, tiles):
    assert legal_tiles(Problem.parse(f"conv:H=13,W=13,M=64,{sizes}", 1)) == tiles


@pytest.mark.parametrize("layer", ["conv1", "conv2", "lenet5.conv1", "lenet5.conv2", "alexnet.conv1"])
def test_not_offered_where_it_cannot_pay(layer):
    assert WINOGRAD.why_not(find_problem(layer, 128, "fp32"), HOPPER)


@pytest.mark.parametrize(
    ("layer", "tile", "is_constant"),
    [
        ("conv:C=8,H=19,W=12,M=4,K=7", 6, 0),  # the longest sum that each number of points allows
        ("conv:C=16,H=17,W=10,M=4,K=7,PAD=2,BIAS=1", 5, 1),
        ("conv:C=48,H=11,W=9,M=3,K=7,RELU=1", 4, 0),
        ("conv:C=2,H=16,W=23,M=5,K=11,PAD=7", 2, 1),
        ("conv:C=3,H=9,W=8,M=40,K=3,PAD=1", 3, 1),
    ],
)
def test_one_dimension_keeps_a_margin_on_the_tolerance(judge, layer, tile, is_constant):
    variant, problem = load_variant("winograd_1d"), Problem.parse(layer, 3)
    wanted = {"TILE_H": tile, "CONSTANT": is_constant, "UNROLL_POINTS": is_constant}
    config = next(c for c in variant.space(problem, judge.arch).candidates if wanted.items() <= c.items())
    verdict = judge.check(render(variant, problem, config, judge.arch))
    assert verdict.status is Status.OK, verdict
    assert verdict.rel_error < 0.6 * problem.precision.tolerance


@pytest.mark.parametrize(
    ("layer", "tile"),
    [
        ("conv:C=133,H=9,W=9,M=16,K=3,PAD=1,RESIDUAL=1", 7),  # the longest sums that 9 and 11 points allow
        ("conv:C=16,H=9,W=9,M=17,K=7,PAD=3,BIAS=1,GELU=1", 5),
        ("conv:C=3,H=43,W=47,M=50,K=11,STRIDE=4,BIAS=1,RELU=1", 7),  # one phase has a tap less
        ("conv:C=5,H=6,W=20,M=20,K=5x3,STRIDE=3x2,PAD=6x1", 4),  # bands wholly in the padding
    ],
)
def test_fused_keeps_a_margin_on_the_tolerance(judge, layer, tile):
    variant, problem = load_variant("winograd_fused"), Problem.parse(layer, 2)
    config = next(c for c in variant.space(problem, judge.arch).candidates if c["TILE"] == tile)
    verdict = judge.check(render(variant, problem, config, judge.arch))
    assert verdict.status is Status.OK, verdict
    assert verdict.rel_error < 0.6 * problem.precision.tolerance


@pytest.mark.parametrize(
    ("name", "layer", "batch", "wanted"),
    [
        ("winograd_stationary", "conv:C=8,H=19,W=12,M=3,K=7", 3, {"TILE_H": 6}),  # the longest sum
        ("winograd_stationary", "conv:C=2,H=14,W=8,M=3,K=3,BIAS=1", 150, {"RESIDENT": 1}),  # 3 bands a block
        ("winograd_registers", "conv:C=1,H=13,W=14,M=3,K=7,RELU=1", 3, {"TILE_H": 6, "TILE_W": 2}),
    ],
)
def test_kernels_that_keep_points_or_weights_in_registers(judge, name, layer, batch, wanted):
    variant, problem = load_variant(name), Problem.parse(layer, batch)
    config = next(c for c in variant.space(problem, judge.arch).candidates if wanted.items() <= c.items())
    verdict = judge.check(render(variant, problem, config, judge.arch))
    assert verdict.status is Status.OK, verdict
    assert verdict.rel_error < 0.6 * problem.precision.tolerance


@pytest.mark.gpu
@pytest.mark.parametrize("layer", ["alexnet.conv2", "alexnet.conv3", "alexnet.conv4", "alexnet.conv5"])
def test_every_legal_tile_on_alexnet(gpu, layer):
    problem = find_problem(layer, 128, "fp32")
    assert_right(gpu, [(problem, tile) for tile in legal_tiles(problem)])
