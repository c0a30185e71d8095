"""The kernels that older cards get, run as PTX on a newer one: real hardware, within those cards' limits."""

from dataclasses import replace

import pytest

from experiments import find_problem
from experiments.winners import best_choice
from tuner import Status, jobs
from tuner.compile import build
from variants import load_variant, render
from variants.cards import Architecture

HALF = {"dtype": "float16", "layout": "nhwc"}
LAYERS = [
    ("conv2", {}),
    ("alexnet.conv3", {}),
    ("alexnet.conv3", HALF),
    ("alexnet.conv3", {"precision": "tf32"}),
    ("alexnet.conv1", HALF),
    ("alexnet.fc7", {"dtype": "float16"}),
    ("mobilenet.depthwise", HALF),
    ("conv2.dgrad", {}),
    ("conv2.wgrad", {}),
    ("alexnet.conv3.wgrad", HALF),
    ("dcgan.up", HALF),
]


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["sm_75", "sm_86"])
@pytest.mark.parametrize(("layer", "form"), LAYERS, ids=str)
def test_first_choice_is_right(gpu, target, layer, form):
    problem, arch = find_problem(layer, 8, **form), Architecture.named(target)
    if gpu.arch.number < arch.number:
        pytest.skip("PTX does not run on an older card")
    choice = best_choice(problem, "", arch, [])
    verdict = checked_as_ptx(gpu, render(choice.variant, problem, choice.config, arch))
    assert verdict.status is Status.OK, f"{choice.variant.name} {choice.config}: {verdict}"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("layer", "name"), [("alexnet.conv3", "ldmatrix_patch"), ("resnext.grouped.wgrad", "grouped_mma")]
)
def test_right_with_no_asynchronous_copies(gpu, layer, name):
    problem = find_problem(layer, 8, **HALF)
    source = render(load_variant(name, problem.operation), problem, arch=Architecture.named("sm_75"))
    assert checked_as_ptx(gpu, source).status is Status.OK


def checked_as_ptx(gpu, source):
    binary = build(source)  # which holds it to that card's limits
    as_ptx = replace(binary, cubin=replace(binary.cubin, path=binary.cubin.path.with_suffix(".ptx")))
    return gpu._run(source.problem, 1, jobs.check, as_ptx, True)
