"""FFT convolution: every size of transform, awkward shapes, and AlexNet at batch 128."""

import pytest

from experiments import find_problem
from tuner import Status
from tuner.checking.cases import QUICK_FLOPS, stand_in
from variants import Problem, load_variant, render
from variants.cards import HOPPER

FFT, FITTED = load_variant("fft", "conv"), load_variant("fft_fitted", "conv")

AWKWARD = [
    ("conv:K=3,C=17,H=15,W=9,M=9,PAD=1,BIAS=1,RELU=1", 17),  # fills 16; the last block has one image
    ("conv:K=4,C=7,H=1,W=2,M=1,PAD=7,BIAS=1", 2),  # outputs wholly in the padding
    ("conv:K=5,C=7,H=27,W=30,M=3,PAD=2,RELU=1", 3),  # fills 32; an odd row has no partner
    ("conv:K=18,C=8,H=3,W=8,M=2,PAD=8", 1),  # a filter larger than the transform wraps around it
]


def assert_right(judge, problems, variant=FFT, **changes):
    """Checks the default configuration of each problem, and asks for a margin on the tolerance."""
    futures = []
    for problem in problems:
        config = variant.default_config(problem, judge.arch).replace(changes)
        futures.append(judge.submit(judge.check, render(variant, problem, config, judge.arch)))
    for problem, future in zip(problems, futures, strict=True):
        verdict = future.result()
        assert verdict.status is Status.OK, f"{problem}: {verdict}"
        assert verdict.rel_error < 0.3 * problem.precision.tolerance, problem


def test_right_on_awkward_shapes(judge):
    assert_right(judge, [Problem.parse(layer, batch) for layer, batch in AWKWARD])


@pytest.mark.parametrize(
    ("layer", "batch", "joined"),
    [
        ("conv:K=3,C=17,H=13,W=9,M=9,PAD=1,BIAS=1,RESIDUAL=1,SILU=1", 17, 1),  # fills 2 * 7
        ("conv:K=14,C=7,H=3,W=6,M=2,PAD=6,RELU=1", 2, 0),  # the filter wraps around 2 * 2 * 3
        ("conv:K=3,C=8,H=1,W=1,M=130,PAD=1", 130, 1),  # a transform of 2, and several strips of each operand
    ],
)
def test_fitted_is_right_on_awkward_shapes(judge, layer, batch, joined):
    assert_right(judge, [Problem.parse(layer, batch)], FITTED, JOINED=joined)


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "joined"), [("fp32", 1), ("fp64", 0)])
def test_fitted_is_right_at_every_size_of_transform(gpu, precision, joined):
    layers = [f"conv:K=3,C=8,M=8,H={side - 1},W={side // 2},PAD=1" for side in range(2, 33, 2)]
    assert_right(gpu, [Problem.parse(layer, 5, precision) for layer in layers], FITTED, JOINED=joined)


@pytest.mark.parametrize("layer", ["conv1", "conv2", "lenet5.conv1", "lenet5.conv2", "alexnet.conv1"])
def test_not_offered_where_it_cannot_pay(layer):
    assert FFT.why_not(find_problem(layer, 128, "fp32"), HOPPER)


@pytest.mark.parametrize("sizes", ["K=5,H=31,W=8,PAD=2", "K=3,H=8,W=29,PAD=3"])
def test_not_offered_where_wrapping_around_would_spoil_the_result(sizes):
    assert "one transform" in FFT.why_not(Problem.parse(f"conv:C=8,M=8,{sizes}", 1), HOPPER)


@pytest.mark.gpu
@pytest.mark.parametrize("layer", ["alexnet.conv2", "alexnet.conv3"])
@pytest.mark.parametrize("variant", [FFT, FITTED], ids=lambda variant: variant.name)
def test_right_on_alexnet(gpu, variant, layer):
    assert_right(gpu, [find_problem(layer, 128, "fp32")], variant)


def test_a_configuration_for_large_batches_has_a_stand_in_on_the_emulator():
    variant, problem = load_variant("fft"), Problem.parse("conv:C=96,H=27,W=27,M=256,K=5,PAD=2", 128)
    config = variant.space(problem, HOPPER).default()
    assert variant.why_not(problem.at_batch(1), HOPPER, config)
    small = stand_in(variant, problem, config, HOPPER)
    assert small.flops <= QUICK_FLOPS
    assert not variant.why_not(small, HOPPER, config)
