"""The gradients of a convolution, and the transposed convolution."""

import itertools
import random
import re

import numpy as np
import pytest

from experiments import find_problem
from tuner import Status
from tuner.compile import build
from variants import Problem, UserError, built_in_variants, load_variant, render
from variants.cards import HOPPER, Architecture
from variants.starters import copy_variant

OPS = ("conv_grad_input", "conv_grad_weights", "conv_transpose")
GEOMETRIES = [
    "C=4,H=9,W=11,M=6,K=2x3,STRIDE=2x1,PAD=0x2,DILATION=1x2,GROUPS=2",
    "C=3,H=10,W=8,M=2,K=4,STRIDE=3,PAD=1,DILATION=2",
    "C=2,H=9,W=8,M=5,K=1x2,STRIDE=3x1,PAD=2",
]
# The operations' own kernels, and borrowed ones with constants, tensor maps, a cleared output and workspaces.
KERNELS = [
    *(
        ("conv_grad_weights", v.name)
        for v in built_in_variants("conv_grad_weights")
        if v.name != "grouped_mma"
    ),
    *(("conv_grad_input", name) for name in ("naive", "general", "constant", "split_atomic", "wgmma_phases")),
    *(("conv_transpose", name) for name in ("general", "wgmma_producer", "wgmma_phases")),
]
TURING = Architecture.named("sm_75")


def random_arrays(problem):
    generator = np.random.default_rng(0)
    return {t.name: generator.standard_normal(t.shape) for t in problem.with_role("input", "weight")}


def torch_geometry(shape):
    names = {"stride": "STRIDE", "padding": "PAD", "dilation": "DILATION"}
    return {key: (shape[f"{n}_H"], shape[f"{n}_W"]) for key, n in names.items()} | {"groups": shape["GROUPS"]}


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_references_agree_with_autograd(geometry):
    torch = pytest.importorskip("torch")
    forward, at_input, at_weights = (Problem.parse(f"{op}:{geometry}", 3) for op in ("conv", *OPS[:2]))
    arrays = random_arrays(forward) | {"dy": random_arrays(at_input)["dy"]}
    x, w, bias = (torch.tensor(arrays[name], requires_grad=True) for name in ("x", "w", "bias"))
    torch.conv2d(x, w, bias, **torch_geometry(forward.shape)).backward(torch.tensor(arrays["dy"]))
    ours = at_input.reference({name: arrays[name] for name in ("dy", "w")})
    ours |= at_weights.reference({name: arrays[name] for name in ("dy", "x")})
    for name, tensor in {"dx": x, "dw": w, "dbias": bias}.items():
        np.testing.assert_allclose(ours[name], tensor.grad, atol=1e-12)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_transposed_reference_agrees_with_pytorch(geometry):
    torch = pytest.importorskip("torch")
    problem = Problem.parse(f"conv_transpose:{geometry},OUTPUT_PAD=1x0,BIAS=1,RELU=1", 3)
    arrays = random_arrays(problem)
    given = (torch.tensor(arrays[name]) for name in ("x", "w", "bias"))
    y = torch.conv_transpose2d(*given, output_padding=(1, 0), **torch_geometry(problem.shape))
    np.testing.assert_allclose(problem.reference(arrays)["y"], y.relu(), atol=1e-12)


def random_problems(op, seed, side):
    generator = random.Random(seed)
    size, choose = generator.randint, generator.choice
    while True:
        groups, is_square = choose([1, 1, size(2, 4)]), size(0, 1)
        sizes = {name: groups * choose([size(1, 6), 8 * size(2, 3)]) for name in "CM"}
        sizes |= {"GROUPS": groups, "H": size(1, side), "W": size(1, side), "B": size(1, 9)}
        for name, low, high in ("K", 1, 4), ("STRIDE", 1, 3), ("PAD", 0, 3), ("DILATION", 1, 2):
            sizes[f"{name}_H"] = choose([low, size(low, high), size(low, high)])
            sizes[f"{name}_W"] = sizes[f"{name}_H"] if is_square else size(low, high)
        if op == "conv_transpose":
            sizes |= {name: size(0, 1) for name in ("OUTPUT_PAD_H", "BIAS", "RESIDUAL", "SILU")}
        dtype, layout = choose(["float32", "float32", "float16", "bfloat16"]), choose(["nchw", "nhwc"])
        try:
            yield Problem.of(op, sizes, choose([None, None, "tf32"]), "", dtype, layout)
        except UserError:  # a filter larger than the image
            continue


@pytest.mark.parametrize(("op", "name"), KERNELS)
def test_right_on_random_layers_and_configurations(judge, op, name):
    variant, generator = load_variant(name, op), random.Random(name)
    drawn = random_problems(op, f"{name} {judge.name}", 30 if judge.card else 8)
    problems = (problem for problem in drawn if not variant.why_not(problem, judge.arch))
    if "wgmma" in name and judge.arch.number != 90:
        pytest.skip("only Hopper has wgmma")
    checks = {}
    for problem in itertools.islice(problems, 6 if judge.card else 2):
        config = generator.choice(variant.space(problem, judge.arch).candidates)
        checks[f"{problem} {config}"] = judge.submit(
            judge.check, render(variant, problem, config, judge.arch)
        )
    for case, check in checks.items():
        assert check.result().status is Status.OK, f"{case}: {check.result()}"


def test_wgmma_is_right_when_shares_span_tiles(judge):
    problem = Problem.parse(
        "conv_grad_weights:C=32,H=9,W=9,M=72,K=3,PAD=1", 3, dtype="float16", layout="nhwc"
    )
    variant, arch = load_variant("wgmma", "conv_grad_weights"), Architecture.named(90, 7)
    if judge.arch.number != 90:
        pytest.skip("only Hopper has wgmma")
    config = variant.parse_config("BLOCK_CHANNELS=64,BLOCK_TERMS=128,DEPTH=32,EVEN=1", variant.first_values)
    verdict = judge.check(render(variant, problem, config, arch))
    assert verdict.status is Status.OK, verdict


@pytest.mark.parametrize("op", OPS)
def test_every_layer_has_a_kernel_on_the_oldest_card(op):
    general = load_variant("general", op)
    problems = list(itertools.islice(random_problems(op, "every layer", 40), 100))
    assert [str(problem) for problem in problems if general.why_not(problem, TURING)] == []
    assert build(render(general, problems[0], arch=TURING)).resources.occupancy > 0


def test_no_kernel_of_the_weights_gradient_adds_atomically():
    """The order of atomic additions differs from run to run, and with it the last bits."""
    for variant in built_in_variants("conv_grad_weights"):
        layer = "conv_grad_weights:C=16,H=4,W=4,M=16,K=3"
        halves = (Problem.parse(f"{layer},GROUPS={n}", 64, dtype="float16", layout="nhwc") for n in (1, 2))
        forms = Problem.parse(layer, 64), *halves
        source = render(variant, next(p for p in forms if not variant.why_not(p, HOPPER)))
        assert not re.search(r"\s(atom|red)\.", build(source).cubin.ptx)


def test_named_layer_takes_a_suffix():
    assert find_problem("conv2.dgrad") == find_problem("conv_grad_input:C=4,H=40,W=40,M=16,K=7")
    assert find_problem("alexnet.conv3.wgrad", 128).flops == find_problem("alexnet.conv3", 128).flops
    with pytest.raises(UserError, match="Unknown layer"):
        find_problem("alexnet.fc7.dgrad")


def test_own_convolution_computes_the_gradient_too(emulator, tmp_path):
    mine = load_variant(copy_variant(load_variant("naive"), tmp_path / "mine"), "conv_grad_input")
    problem = Problem.parse("conv_grad_input:C=2,H=9,W=8,M=3,K=3,STRIDE=2", 2)
    assert not mine.is_built_in
    assert emulator.check(render(mine, problem)).status is Status.OK
