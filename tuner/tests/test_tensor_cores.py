"""The classes tf32 and tf32x3: their kernels, what tells them apart, and their peers."""

from dataclasses import replace

import pytest

from experiments import peers
from experiments.layers import find_problem
from tuner import Status
from tuner.compile import nvrtc
from variants import Problem, load_variant, render

VARIANT_OF = {"tf32": "tensor_cores", "tf32x3": "tensor_cores_x3"}
# A right kernel's error is well inside its tolerance, and in tf32 it shows that operands were rounded.
ERRORS = {"tf32": (1e-4, 6e-4), "tf32x3": (0, 2e-6)}
RAGGED = "conv:C=5,H=13,W=9,M=37,K=3,STRIDE=2,PAD=2,BIAS=1,RELU=1"

each_class = pytest.mark.parametrize("precision", VARIANT_OF)


def source_for(judge, problem, changes=None):
    if judge.arch.number < 80:
        pytest.skip("this card has no tf32")
    variant = load_variant(VARIANT_OF[problem.precision.name])
    config = variant.space(problem, judge.arch).default().replace(changes or {})
    return render(variant, problem, config, judge.arch)


def in_class(source, precision):
    """The same code, entered in a class that it was not written for."""
    return replace(source, problem=Problem.parse(source.problem.layer, source.problem.batch, precision))


def assert_right(verdict, precision):
    assert verdict.status is Status.OK, verdict
    least, most = ERRORS[precision]
    assert least < verdict.rel_error < most


@each_class
@pytest.mark.parametrize(
    ("layer", "batch", "changes"),
    [
        (RAGGED, 3, {}),
        ("conv:C=3,H=9,W=8,M=190,K=2", 2, {"BLOCK_ROWS": 96, "WARP_ROWS": 48, "WARP_COLS": 32, "STAGES": 2}),
        # Here tf32x3 would be past 1e-5 if the tensor cores kept the total.
        ("conv:C=448,H=5,W=5,M=16,K=3", 1, {"BLOCK_COLS": 64, "WARP_COLS": 32, "DEPTH": 16}),
    ],
    ids=["ragged", "two blocks of maps", "4032 terms"],
)
def test_right_on_awkward_shapes(judge, precision, layer, batch, changes):
    source = source_for(judge, Problem.parse(layer, batch, precision), changes)
    assert_right(judge.check(source), precision)


def test_tf32_kernel_fails_the_tolerance_of_tf32x3(judge):
    verdict = judge.check(in_class(source_for(judge, Problem.parse(RAGGED, 3, "tf32")), "tf32x3"))
    assert verdict.status is Status.WRONG
    assert "reduced precision" in verdict.message


@pytest.mark.skipif(not nvrtc.version(), reason="NVRTC is not installed")
def test_tensor_cores_are_refused_in_fp32_however_accurate(judge):
    verdict = judge.check(in_class(source_for(judge, Problem.parse(RAGGED, 3, "tf32x3")), "fp32"))
    assert verdict.status is Status.INVALID
    assert "tensor cores" in verdict.message


@pytest.mark.parametrize(
    ("precision", "name"), [("fp32", "cuDNN"), ("tf32x3", "cuDNN"), ("tf32", "cuDNN TF32")]
)
def test_peer_is_labelled(monkeypatch, precision, name):
    monkeypatch.setattr(peers, "has_torch", lambda: True)
    assert [peer.name for peer in peers.peers_for(Problem.parse(RAGGED, 1, precision))] == [name]


@pytest.mark.gpu
@each_class
@pytest.mark.parametrize("layer", ["alexnet.conv1", "alexnet.conv4"])
def test_right_on_alexnet(gpu, layer, precision):
    assert_right(gpu.check(source_for(gpu, find_problem(layer, 8, precision))), precision)


@pytest.mark.gpu
@pytest.mark.skipif(not peers.has_torch(), reason="PyTorch is not installed")
def test_peer_has_tf32_on_for_its_class_and_off_afterwards(gpu):
    def peer_in(precision):
        # A plain, large product: tensor cores win it if they may, and no Winograd transform adds error.
        problem = Problem.parse("conv:C=512,H=28,W=28,M=512,K=1", 8, precision)
        if precision == "fp32":
            ours = render(load_variant("implicit"), problem, arch=gpu.arch)
        else:
            ours = source_for(gpu, problem)
        return gpu.contest([ours], peers.peers_for(problem))[-1]

    reduced = peer_in("tf32")
    assert "TF32 on" in reduced.message
    assert 1e-4 < reduced.rel_error < 2e-3
    for full in map(peer_in, ["fp32", "tf32x3"]):
        assert "TF32 off" in full.message
        assert full.rel_error < 1e-5
