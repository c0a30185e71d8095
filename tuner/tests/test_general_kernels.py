"""The kernels for groups, dilation, rectangular filters, 16-bit tensors, channels last and any epilogue."""

import itertools
import random

import pytest

from tuner import Status
from tuner.compile import build
from variants import Problem, UserError, built_in_variants, load_variant, render
from variants.cards import ARCHITECTURES, Architecture
from variants.model.precision import PRECISIONS

CONVOLUTIONS = [
    *("general", "general_tiled", "sliced", "general_winograd", "winograd_fused"),
    *("grouped", "grouped_nhwc", "grouped_mma", "depthwise", "depthwise_mma"),
]
PRODUCTS = ["general", "general_tiled", "general_streaming", "sliced"]
VARIANTS = [load_variant(name, "conv") for name in CONVOLUTIONS]
VARIANTS += [load_variant(name, "gemm") for name in PRODUCTS]
TURING = Architecture.named("sm_75")
EMULATED_DRAWS, GPU_DRAWS = 2, 12
NUMBER_TYPES = [*((name, None) for name in PRECISIONS), ("fp16", "float16"), ("bf16", "bfloat16")]
# Each is at a limit of what a layer may be, in another way.
EXTREMES = [
    ("conv:C=1,H=1,W=1,M=1,K=1,GELU=1", "bf16"),
    ("conv:C=2,H=1,W=2,M=3,K=4x6,PAD=5x3,STRIDE=3x1,RESIDUAL=1,HARDSWISH=1,LAYOUT=nhwc", "fp64"),
    ("conv:C=2,H=3,W=3,M=2,K=1,PAD=1000000000,STRIDE=1000000000,BIAS=1,RELU6=1,DTYPE=float16", None),
    ("conv:C=2,H=3,W=3,M=4,K=3,PAD=999999999,DILATION=999999999,GROUPS=2,DTYPE=bfloat16,LAYOUT=nhwc", None),
    ("conv:C=3,H=40,W=40,M=6,K=40x39,GROUPS=3,SILU=1", "tf32"),
    ("conv:C=2048,H=8,W=8,M=2,K=8,DTYPE=float16", None),
    ("gemm:K=1,N=1,RESIDUAL=1,RELU6=1,DTYPE=bfloat16", None),
]

each_variant = pytest.mark.parametrize(
    "variant", VARIANTS, ids=lambda variant: f"{variant.op}-{variant.name}"
)


def random_convolution(generator, side):
    size, choose = generator.randint, generator.choice
    groups = choose([1, size(2, 5), 8 * size(1, 3)])
    per_group = choose([1, 4, 8, size(1, 20)])
    rows, columns = choose([(3, 3), (1, size(2, 11)), (size(1, 7), size(1, 7))])
    steps = [choose(["1", f"{size(1, 3)}x{size(1, 3)}"]) for _ in range(2)]
    return (
        f"conv:C={groups * per_group},M={groups * choose([per_group, size(1, 20)])},GROUPS={groups},"
        f"H={size(1, side)},W={size(1, side)},K={rows}x{columns},PAD={size(0, 3)}x{size(0, 4)},"
        f"STRIDE={steps[0]},DILATION={steps[1]}"
    )


def random_problems(op, seed, is_large=False):
    generator = random.Random(seed)
    size, choose = generator.randint, generator.choice
    while True:
        if op == "conv":
            layer, batch = (
                random_convolution(generator, 70 if is_large else 18),
                size(1, 60 if is_large else 3),
            )
        else:
            layer = f"gemm:K={size(1, 50) * choose([1, 4])},N={size(1, 30) * choose([1, 8])}"
            batch = choose([size(1, 9), size(10, 140)])
        activation = choose(["RELU", "RELU6", "SILU", "HARDSWISH", "GELU"])
        layer += f",BIAS={size(0, 1)},RESIDUAL={size(0, 1)},{activation}={size(0, 1)}"
        dtype = choose(["float32", "float16", "bfloat16"])
        try:
            yield Problem.parse(
                layer, batch, dtype=dtype, layout=choose(["nchw", "nhwc"]) if op == "conv" else None
            )
        except UserError:  # a filter larger than the image
            continue


def problems_for(variant, arch, seed, count, is_large=False):
    problems = random_problems(variant.op, f"{variant.name} {seed}", is_large)
    return itertools.islice((problem for problem in problems if not variant.why_not(problem, arch)), count)


@each_variant
def test_right_on_random_layers_and_configurations(judge, variant):
    generator, sources = random.Random(variant.name), {}
    draws = GPU_DRAWS if judge.card else EMULATED_DRAWS
    for problem in problems_for(variant, judge.arch, judge.name, draws, bool(judge.card)):
        config = generator.choice(variant.space(problem, judge.arch).candidates)
        sources[f"{problem} {config}"] = render(variant, problem, config, judge.arch)
    futures = {case: judge.submit(judge.check, source) for case, source in sources.items()}
    for case, future in futures.items():
        assert future.result().status is Status.OK, f"{case}: {future.result()}"


@pytest.mark.parametrize("op", ["conv", "gemm"])
def test_every_layer_has_a_tiled_kernel_on_the_oldest_card(op):
    tiled = [variant for variant in built_in_variants(op) if variant.name not in ("general", "naive")]
    tiled.sort(key=lambda variant: variant not in VARIANTS)  # these have the smaller spaces
    for problem in itertools.islice(random_problems(op, "every layer"), 200):
        assert not load_variant("general", op).why_not(problem, TURING)
        assert any(not variant.why_not(problem, TURING) for variant in tiled), problem


@pytest.mark.parametrize(("precision", "dtype"), NUMBER_TYPES)
def test_the_largest_layers_have_a_kernel_in_every_number_type_on_every_card(precision, dtype):
    layers = ["conv:C=4,H=65536,W=65536,M=4,K=1,GROUPS=2", "gemm:K=131072,N=131072,GELU=1"]
    for layer in [*layers, layers[0] + ",LAYOUT=nhwc"]:
        problem = Problem.parse(layer, 1, precision, dtype=dtype)
        general = load_variant("general", problem.operation.name)
        assert not any(general.why_not(problem, arch) for arch in ARCHITECTURES if arch.number >= 75)


@pytest.mark.parametrize(("layer", "precision"), EXTREMES)
def test_general_is_right_at_the_limits_on_the_oldest_card(emulator, layer, precision):
    problem = Problem.parse(layer, 2, precision)
    verdict = emulator.check(render(load_variant("general", problem.operation.name), problem, arch=TURING))
    assert verdict.status is Status.OK, verdict.message


@each_variant
def test_compiles_for_the_oldest_card(variant):
    (problem,) = problems_for(variant, TURING, "oldest", 1)
    assert build(render(variant, problem, arch=TURING)).resources.occupancy > 0
