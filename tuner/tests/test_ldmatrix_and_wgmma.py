"""The tensor-core kernels for any dense layer: `ldmatrix`, the wgmma ladder and the stems."""

import itertools
import random

import pytest

from tuner import Status
from tuner.compile import build
from variants import Problem, UserError, load_variant, render
from variants.cards import HOPPER, Architecture

SHARED_NAMES = ["ldmatrix", "wgmma_producer", "wgmma_split"]
VARIANTS = [
    *(load_variant(name, "gemm") for name in SHARED_NAMES),
    *(
        load_variant(name, "conv")
        for name in [*SHARED_NAMES, "wgmma", "wgmma_pipelined", "stem", "wgmma_stem"]
    ),
]
NUMBERS = [("float16", "fp16"), ("bfloat16", "bf16"), ("float32", "tf32"), ("float32", "fp16")]
EMULATED_DRAWS, GPU_DRAWS = 1, 8


def random_problems(variant, seed, scale):
    generator = random.Random(f"{variant.op} {variant.name} {seed}")
    size, choose = generator.randint, generator.choice
    for dtype, precision in itertools.cycle(generator.sample(NUMBERS, len(NUMBERS))):
        while True:
            inputs, outputs = (choose([size(1, 70), 8 * size(1, 9 * scale)]) for _ in range(2))
            if variant.op == "gemm":
                layer, batch, layout = (
                    f"gemm:K={inputs * choose([1, 5])},N={outputs}",
                    size(1, 70 * scale),
                    None,
                )
            else:
                layer = (
                    f"conv:C={size(1, 8) if 'stem' in variant.name else inputs},M={outputs},"
                    f"H={size(1, 12 * scale)},W={size(1, 12 * scale)},K={size(1, 4)}x{size(1, 5)},"
                    f"PAD={size(0, 2)}x{size(0, 3)},STRIDE={size(1, 3)}x{size(1, 4)},"
                    f"DILATION={choose(['1', '1', '2x1', '1x3'])}"
                )
                batch, layout = size(1, 3 * scale), choose(["nhwc", "nhwc", "nchw"])
            activation = choose(["RELU", "RELU6", "SILU", "HARDSWISH", "GELU"])
            layer += f",BIAS={size(0, 1)},RESIDUAL={size(0, 1)},{activation}={size(0, 1)}"
            try:
                problem = Problem.parse(layer, batch, precision, dtype=dtype, layout=layout)
            except UserError:  # a filter larger than the image
                continue
            if not variant.why_not(problem, HOPPER):
                yield problem, generator.choice(variant.space(problem, HOPPER).candidates)
                break


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: f"{variant.op}-{variant.name}")
def test_right_on_random_layers_and_configurations(judge, variant):
    if judge.arch.number != 90:
        pytest.skip("the layers are drawn for Hopper")
    draws, scale = (GPU_DRAWS, 4) if judge.card else (EMULATED_DRAWS, 1)
    futures = {
        f"{problem} {problem.precision.name} {config}": judge.submit(
            judge.check, render(variant, problem, config, judge.arch)
        )
        for problem, config in itertools.islice(random_problems(variant, judge.name, scale), draws)
    }
    for case, future in futures.items():
        assert future.result().status is Status.OK, f"{case}: {future.result()}"


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("wgmma_producer", "conv:C=72,H=47,W=47,M=8,K=1,RESIDUAL=1"),
        ("wgmma_stem", "conv:C=3,H=130,W=3,M=8,K=2"),
    ],
)
def test_persistent_blocks_are_right_over_several_tiles(judge, name, layer):
    variant = load_variant(name, "conv")
    problem = Problem.parse(layer, 16 + ("stem" in name), dtype="float16", layout="nhwc")
    if variant.why_not(problem, judge.arch):
        pytest.skip("needs Hopper")
    config = variant.parse_config(
        "WARPGROUPS=2" if "stem" in name else "BLOCK_CHANNELS=64,MAX_PIXELS=32", variant.first_values
    )
    source = render(variant, problem, config, judge.arch)
    launch = source.launches[-1]
    assert launch.args[-1] > 2 * launch.grid[0]  # tiles
    verdict = judge.check(source)
    assert verdict.status is Status.OK, verdict


@pytest.mark.parametrize(
    ("name", "right", "wrong", "advice"),
    [
        ("wgmma", "full.wait(step);", "", "wait on the copy's mbarrier"),
        ("wgmma", "__syncthreads();  // every", "//", "race"),
        ("wgmma", "stage_bytes(step)", "stage_bytes(step) + 16", "deadlock"),
        ("wgmma_pipelined", "wgmma_wait<1>();", "", "wgmma.wait_group is missing"),
        ("wgmma_producer", "if (!ring.try_wait_until_full(turn)) break;", "", "wait on the copy's mbarrier"),
        ("wgmma_producer", "if (step > 0) ring.release(turn - 1);", "", "deadlock"),
    ],
)
def test_emulator_names_a_missing_wait(emulator, tmp_path, name, right, wrong, advice):
    text = load_variant(name, "conv").path.read_text()
    assert text.count(right) == 1
    (path := tmp_path / "mine.cu").write_text(text.replace(right, wrong))
    # Two warpgroups, and more steps than stages.
    problem = Problem.parse("conv:C=16,H=3,W=4,M=128,K=3x5,PAD=1x2", 1, dtype="float16", layout="nhwc")
    verdict = emulator.check(render(load_variant(str(path)), problem))
    assert verdict.status is Status.WRONG
    assert advice in verdict.message


def test_compiler_does_not_serialize_the_products_of_a_split_with_a_bias():
    problem = Problem.parse("gemm:K=4096,N=4096,BIAS=1", 128, dtype="float16")
    assert "C75" not in build(render(load_variant("wgmma_split", "gemm"), problem)).cubin.log


def test_tiles_are_narrowed_until_whole_waves_are_full():
    variant = load_variant("wgmma_producer", "conv")
    problem = Problem.parse("conv:C=384,H=13,W=13,M=256,K=3,PAD=1", 128, dtype="float16", layout="nhwc")
    config = variant.parse_config("BLOCK_CHANNELS=256,MAX_PIXELS=192,DOWN=2", variant.first_values)
    (launch,) = render(variant, problem, config).launches
    assert launch.grid[0] == 129  # 21,632 pixels in tiles of 168, where 192 would use 113 multiprocessors


@pytest.mark.parametrize(
    ("name", "layer", "arch", "precision"),
    [
        ("ldmatrix", "gemm:K=100,N=50", "sm_75", "fp16"),
        ("stem", "conv:C=3,H=30,W=30,M=16,K=3", "sm_75", "fp16"),
        ("ldmatrix", "conv:C=24,H=30,W=30,M=64,K=3", "sm_86", "tf32"),
    ],
)
def test_older_cards_get_tensor_cores(name, layer, arch, precision):
    problem = Problem.parse(layer, 8, precision)
    binary = build(render(load_variant(name, problem.operation.name), problem, arch=Architecture.named(arch)))
    assert binary.cubin.uses_tensor_cores
    assert binary.resources.occupancy > 0
