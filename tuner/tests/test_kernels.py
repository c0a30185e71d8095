"""Every built-in convolution and GEMM against the reference, on seeded random shapes and configurations."""

import itertools
import random

import pytest

from tuner import Status
from tuner.compile import build, nvrtc
from variants import Problem, UserError, built_in_variants, load_variant, render
from variants.cards import Architecture

# Those that declare further features need other shapes, and have tests of their own.
VARIANTS = [v for op in ("conv", "gemm") for v in built_in_variants(op) if "RESIDUAL" not in v.supports]
ONE_DIMENSION = "winograd_1d", "winograd_registers", "winograd_stationary"
EMULATED_DRAWS, GPU_DRAWS = 3, 12

each_variant = pytest.mark.parametrize(
    "variant", VARIANTS, ids=lambda variant: f"{variant.op}-{variant.name}"
)


def random_shape(op, generator, is_large):
    size = generator.randint
    flags = {"BIAS": size(0, 1), "RELU": size(0, 1)}
    if op == "gemm":
        most = 700 if is_large else 150
        return {
            "B": generator.choice([1, size(2, 8), size(9, 140)]),
            "K": size(1, most),
            "N": size(1, most),
            **flags,
        }
    side, depth = (61, 40) if is_large else (23, 9)
    sizes = {
        "B": size(1, 3),
        "C": size(1, depth),
        "H": size(1, side),
        "W": size(1, side),
        "M": size(1, 4 * depth),
    }
    return {**sizes, "K": size(1, 11), "STRIDE": size(1, 4), "PAD": size(0, 5), **flags}


def random_sources(variant, arch, seed, is_large):
    generator = random.Random(f"{variant.op} {variant.name} {seed}")
    while True:
        try:
            shape = random_shape(variant.op, generator, is_large)
            problem = Problem.of(
                variant.op, shape, generator.choice([variant.precisions[0], *variant.precisions])
            )
        except UserError:  # a filter larger than the image
            continue
        is_slow = variant.name == "fft" and shape["K"] > 4 and not is_large  # to transform on the emulator
        if not is_slow and not variant.why_not(problem, arch):
            config = generator.choice(variant.space(problem, arch).candidates)
            yield config, render(variant, problem, config, arch)


@each_variant
def test_right_on_random_shapes_and_configurations(judge, variant):
    draws = GPU_DRAWS if judge.card else EMULATED_DRAWS
    cases = list(itertools.islice(random_sources(variant, judge.arch, judge.name, bool(judge.card)), draws))
    futures = [judge.submit(judge.check, source) for _, source in cases]
    for (config, source), future in zip(cases, futures, strict=True):
        verdict = future.result()
        assert verdict.status is Status.OK, (
            f"{source.problem} {source.problem.precision.name} {config}: {verdict}"
        )


def test_persistent_blocks_are_right_over_several_rounds(judge):
    variant, problem = load_variant("persistent"), Problem.parse("conv:C=2,H=20,W=14,M=2,K=3,BIAS=1", 1601)
    config = variant.parse_config("TILE_M=1,ACROSS=2,GROUPS=2,WARPS_DOWN=1,WAVES=1", variant.first_values)
    source = render(variant, problem, config, judge.arch)
    assert source.launches[0].grid[0] * 16 < problem.batch * 18  # 16 rows a round, and 18 an image
    verdict = judge.check(source)
    assert verdict.status is Status.OK, verdict


@pytest.mark.skipif(not nvrtc.version(), reason="NVRTC is not installed")
@pytest.mark.parametrize("arch", ["sm_75", "sm_86"])
@each_variant
def test_compiles_for_older_cards(variant, arch):
    layer = "conv:C=8,H=26,W=26,M=8,K=3" if variant.op == "conv" else "gemm:K=256,N=128"
    target, batch = Architecture.named(arch), 2 if variant.name == "streaming" else 16
    problem = Problem.parse(layer, batch, variant.precisions[0])
    if "ARCH >= 80" in (variant.why_not(problem, target) or ""):
        pytest.skip("its `when` asks for a newer card")
    binary = build(render(variant, problem, arch=target))
    assert binary.resources.occupancy > 0


@pytest.mark.parametrize(
    ("layer", "batch"),
    [
        ("conv:C=1,H=1,W=1,M=1,K=1", 2**30),
        ("conv:C=1,H=100000,W=100000,M=1,K=11", 1),
        ("conv:C=1,H=1,W=1073741824,M=3,K=1", 5),
        ("conv:C=100000,H=2,W=2,M=100000,K=1", 1),
        ("conv:C=1,H=5,W=5,M=1,K=3,STRIDE=1000,PAD=2000", 1),
        ("gemm:K=1,N=1", 2**30),
        ("gemm:K=1,N=1073741824", 16),
    ],
)
def test_naive_can_be_launched_at_the_limits_of_a_shape(emulator, layer, batch):
    problem = Problem.parse(layer, batch)
    naive = built_in_variants(problem.operation.name)[0]
    assert emulator.compile(render(naive, problem)).source.launches


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("layer", "batch", "names"),
    [
        (
            "conv:C=1,H=86,W=86,M=4,K=3",
            77000,
            ["naive", "coarsened", "specialized", "persistent", "implicit", *ONE_DIMENSION],
        ),
        ("gemm:K=3,N=40000", 54000, ["coalesced", "pipelined"]),
    ],
)
def test_right_past_2_to_the_31_elements(gpu, layer, batch, names):
    problem = Problem.parse(layer, batch)
    assert problem.tensors["y"].size > 2**31
    if gpu.card.memory_bytes < 70 * 2**30:
        pytest.skip("needs an 80 GB card")
    for variant in built_in_variants(problem.operation.name):
        if variant.name in names:
            verdict = gpu.check(render(variant, problem, arch=gpu.arch))
            assert verdict.status is Status.OK, f"{variant.name}: {verdict}"
    naive = load_variant("naive", problem.operation.name)
    gpu.check(render(naive, problem.at_batch(1), arch=gpu.arch))  # lets the memory go
