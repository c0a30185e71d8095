"""The networks' kernels, forward, backward and fused, against their references."""

import random

import pytest

from tuner import Status
from variants import Problem, built_in_variants, render
from variants.model.problem import OPERATIONS

LAYERS = {
    "conv_pool": [
        "conv_pool:C=2,H=16,W=21,M=5,K=3,POOL=4,RELU=1",
        "conv_pool:C=3,H=19,W=14,M=6,K=5,POOL=2,PAD=2,STRIDE=2,BIAS=1",
        "conv_pool:C=1,H=15,W=17,M=4,K=7,POOL=2,PAD=1,BIAS=1,RELU=1",
    ],
    "mlp": ["mlp:K=224,HIDDEN=128,N=7,PERCENT=25", "mlp:K=16,HIDDEN=64,N=16"],  # more images than blocks
}
TESTED_ELSEWHERE = ("conv", "gemm", "conv_transpose", "conv_grad_input", "conv_grad_weights")
VARIANTS = [variant for op in OPERATIONS if op not in TESTED_ELSEWHERE for variant in built_in_variants(op)]


def problems_of(op, precision):
    if op in LAYERS:
        return [Problem.parse(layer, 3, precision) for layer in LAYERS[op]]
    batch = 37 if op.startswith("gemm") else 3
    return [Problem.of(op, {"B": batch, **OPERATIONS[op].example}, precision)]


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: f"{variant.op}-{variant.name}")
def test_right_in_a_random_configuration(judge, variant):
    generator = random.Random(f"{variant.op} {variant.name}")
    needs_fp64 = judge.card or variant.op == "lenet5"
    sources = []
    for precision in variant.precisions if needs_fp64 else ["fp32"]:
        for problem in problems_of(variant.op, precision):
            space = variant.space(problem, judge.arch)
            if variant.name.startswith("winograd") and variant.why_not(problem, judge.arch):
                continue
            configs = [space.default()] * (variant.op == "lenet5") + [generator.choice(space.candidates)]
            sources += [(config, render(variant, problem, config, judge.arch)) for config in configs]
    assert sources
    futures = [judge.submit(judge.check, source) for _, source in sources]
    for (config, source), future in zip(sources, futures, strict=True):
        verdict = future.result()
        assert verdict.status is Status.OK, (
            f"{source.problem} {source.problem.precision.name} {config}: {verdict}"
        )
