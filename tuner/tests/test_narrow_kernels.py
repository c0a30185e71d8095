"""Kernels whose conditions a random layer seldom meets, on layers with ragged edges and several turns."""

import random

import pytest

from tuner import Status
from tuner.compile import build
from variants import Problem, load_variant, render
from variants.cards import Architecture

HALF = {"dtype": "float16", "layout": "nhwc"}
CASES = [
    ("ldmatrix_patch", "conv:C=136,H=7,W=9,M=70,K=3,PAD=1,BIAS=1,RELU=1", 3, HALF),
    (
        "ldmatrix_patch",
        "conv:C=40,H=5,W=9,M=40,K=1x5,PAD=0x4,DILATION=2,RESIDUAL=1",
        3,
        {"precision": "tf32"},
    ),
    ("wgmma_patch", "conv:C=40,H=7,W=13,M=40,K=3,PAD=1,BIAS=1,RESIDUAL=1,SILU=1", 6, {"precision": "tf32"}),
    ("wgmma_patch", "conv:C=70,H=9,W=5,M=20,K=3x1,PAD=1x0", 7, {"precision": "fp16"}),
    ("fft_tf32", "conv:C=29,H=4,W=5,M=30,K=3,PAD=1,BIAS=1,RELU=1", 5, {"precision": "tf32"}),
    ("winograd_transposed", "conv_grad_input:C=3,H=13,W=14,M=12,K=5", 19, {}),
    ("grouped_mma", "conv_grad_weights:C=32,H=9,W=7,M=32,K=3,PAD=1,GROUPS=8", 5, HALF),
    ("grouped_mma", "conv_grad_weights:C=24,H=11,W=9,M=24,K=2,PAD=1,STRIDE=2,DILATION=2,GROUPS=24", 3, HALF),
]
TWO_MULTIPROCESSORS = Architecture.named(90, 2)  # so that a block takes several tiles


@pytest.mark.parametrize(("name", "layer", "batch", "form"), CASES, ids=str)
def test_right_in_random_configurations(judge, name, layer, batch, form):
    if judge.arch.number != 90:
        pytest.skip("the layers are chosen for Hopper")
    problem = Problem.parse(layer, batch, **form)
    variant, generator = load_variant(name, problem.operation), random.Random(layer)
    candidates = variant.space(problem, TWO_MULTIPROCESSORS).candidates
    checks = {
        config: judge.submit(judge.check, render(variant, problem, config, TWO_MULTIPROCESSORS))
        for config in generator.choices(candidates, k=4 if judge.card else 1)
    }
    for config, check in checks.items():
        assert check.result().status is Status.OK, f"{config}: {check.result()}"


def test_compiler_does_not_serialize_the_products_of_a_patch():
    problem = Problem.parse("conv:C=96,H=27,W=27,M=256,K=5,PAD=2", 128, "tf32")
    assert "C75" not in build(render(load_variant("wgmma_patch"), problem)).cubin.log
