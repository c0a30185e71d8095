"""The networks' kernels, forward, backward and fused, against their references."""

import random
from dataclasses import replace

import pytest

from tuner import Status
from variants import Config, Problem, built_in_variants, load_variant, render
from variants.model.operations import OPERATIONS

LAYERS = {
    "conv_pool": [
        "conv_pool:C=2,H=16,W=21,M=5,K=3,POOL=4,RELU=1",
        "conv_pool:C=3,H=19,W=14,M=6,K=5,POOL=2,PAD=2,STRIDE=2,BIAS=1",
        "conv_pool:C=1,H=15,W=17,M=4,K=7,POOL=2,PAD=1,BIAS=1,RELU=1",
    ],
    "mlp": ["mlp:K=224,HIDDEN=128,N=7,PERCENT=25", "mlp:K=16,HIDDEN=64,N=16"],  # more images than blocks
}
TESTED_ELSEWHERE = ("conv", "gemm", "conv_transpose", "conv_grad_input", "conv_grad_weights")
VARIANTS = [
    variant
    for op in OPERATIONS
    for variant in built_in_variants(op)
    if op not in TESTED_ELSEWHERE and "fp32" in variant.precisions
]
# Each has a ragged last tile, and more than one step.
OF_MODELS = [
    ("wgmma_scaled", "scaled_conv:C=200,H=5,W=7,M=72,X_GAP=16,NORM=1,RECTIFIED=1,RESIDUAL=1", {}),
    (
        "wgmma_scaled",
        "scaled_conv:C=264,H=3,W=3,M=40,GATED=1,BIAS=1,GELU=1",
        {"SPLITS": 2, "BLOCK_CHANNELS": 64},
    ),
    ("wgmma_scaled", "scaled_conv:C=24,H=4,W=9,M=8,NORM=1,GATED=1,SILU=1", {}),
    ("wgmma_pooled", "conv_pool:C=16,H=6,W=10,M=72,K=3,PAD=1,POOL=2,BIAS=1,RELU=1", {"MAX_PIXELS": 64}),
    ("wgmma_pooled", "conv_pool:C=8,H=10,W=14,M=8,K=3,STRIDE=2,POOL=2", {}),
    ("wgmma_split", "conv:C=16,H=5,W=7,M=24,K=3,GAP=16,RESIDUAL=1", {}),
    ("ldmatrix", "conv:C=16,H=5,W=7,M=24,K=3,GAP=3", {}),
    ("wgmma_phases", "conv_transpose:C=16,H=5,W=7,M=24,K=2,STRIDE=2,GAP=8,BIAS=1", {}),
    ("grouped_mma", "conv:C=72,H=9,W=7,M=72,K=3,PAD=1,GROUPS=3", {}),
    ("grouped_mma", "conv:C=112,H=5,W=19,M=112,K=3,STRIDE=2,GROUPS=2,BIAS=1", {}),
]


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


def model_source(name, layer, changes, arch):
    problem = Problem.parse(layer, 5, dtype="float16", layout="nhwc")
    variant = load_variant(name, problem.operation)
    if arch.number != 90:
        pytest.skip("It needs Hopper.")
    return render(variant, problem, Config({**variant.default_config(problem, arch), **changes}), arch)


@pytest.mark.parametrize(("name", "layer", "changes"), OF_MODELS)
def test_what_models_fuse_is_right(judge, name, layer, changes):
    verdict = judge.check(model_source(name, layer, changes, judge.arch), varied=True)
    assert verdict.status is Status.OK, verdict


def test_a_kernel_that_writes_into_its_gap_is_wrong(judge):
    source = model_source("ldmatrix", "conv:C=16,H=5,W=7,M=23,K=3,GAP=1", {}, judge.arch)
    lines = [
        line._replace(text=line.text.replace("channel + i < Channels)", "channel + i <= Channels)"))
        for line in source.lines
    ]
    assert judge.check(replace(source, lines=lines)).status is Status.WRONG
