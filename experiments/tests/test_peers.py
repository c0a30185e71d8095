"""Every form of every peer computes the layer, and one that fails costs no kernel its time."""

from dataclasses import dataclass

import numpy as np
import pytest

from experiments.peers import TorchPeer, peers_for
from tuner import Status
from variants import Problem, load_variant, render

torch = pytest.importorskip("torch")

LAYERS = [
    "conv:C=4,H=9,W=11,M=6,K=2x3,STRIDE=2x1,PAD=0x2,DILATION=1x2,GROUPS=2,BIAS=1,RESIDUAL=1,HARDSWISH=1",
    "conv:C=8,H=9,W=11,M=8,K=3,GROUPS=8,LAYOUT=nhwc,RESIDUAL=1,GELU=1",
    "conv:C=8,H=9,W=11,M=8,K=3,BIAS=1,RELU=1,LAYOUT=nhwc",
    "conv:C=8,H=9,W=11,M=8,K=1,RESIDUAL=1,RELU=1",
    "conv_transpose:C=4,H=5,W=6,M=6,K=3,STRIDE=2,OUTPUT_PAD=1x0,GROUPS=2,BIAS=1,SILU=1,LAYOUT=nhwc",
    "conv_grad_input:C=4,H=9,W=11,M=6,K=2x3,STRIDE=2x1,PAD=0x2,GROUPS=2,LAYOUT=nhwc",
    "conv_grad_weights:C=4,H=9,W=11,M=6,K=2x3,STRIDE=2x1,DILATION=1x2,GROUPS=2,LAYOUT=nhwc",
    "gemm:K=16,N=24,BIAS=1,RELU=1",
    "gemm:K=7,N=5,BIAS=1",
    "gemm:K=7,N=5,RESIDUAL=1,SILU=1",
    "gemm:K=7,N=5,RELU6=1",
]


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("fp16", 2e-3)])
@pytest.mark.parametrize("layer", LAYERS)
def test_forms_agree_with_the_reference_on_the_cpu(layer, precision, tolerance):
    problem, generator = Problem.parse(layer, 3, precision), np.random.default_rng(0)
    given = problem.with_role("input", "weight")
    arrays = {t.name: 4 * t.scale * generator.standard_normal(t.shape) for t in given}
    expected = problem.reference(arrays)
    forms = [peer.form(problem) for peer in peers_for(problem)]
    forms = [
        f
        for f in forms
        if f.library == "cuBLAS" or not ("fused" in f.description or "forced" in f.description)
    ]
    assert len(forms) >= 2
    for form in forms:
        tensors = form.arrange({name: torch.tensor(values).float() for name, values in arrays.items()})
        got = problem.operation.named_outputs(form.finish(form.run(tensors), tensors))
        for name, values in expected.items():
            assert got[name].dtype == torch.float32
            error = np.linalg.norm(got[name].numpy() - values)
            assert error < tolerance * np.linalg.norm(values), form.description


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"precision": "tf32x3"}, {"cuDNN"}),
        ({"precision": "tf32"}, {"cuDNN TF32"}),
        ({"precision": "fp16"}, {"cuDNN FP16", "cuDNN TF32"}),
        ({"dtype": "bfloat16"}, {"cuDNN BF16"}),
    ],
)
def test_peers_are_labelled(options, names):
    assert {peer.name for peer in peers_for(Problem.parse(LAYERS[0], **options))} == names


@pytest.mark.gpu
def test_tf32_is_on_for_its_class_and_off_afterwards(gpu):
    for precision, variant, least, most in (
        ("tf32", "tensor_cores", 1e-4, 2e-3),
        ("fp32", "implicit", 0, 1e-5),
    ):
        # A plain, large GEMM: tensor cores win it if they may, and no Winograd transform adds error.
        problem = Problem.parse("conv:C=512,H=28,W=28,M=512,K=1", 8, precision)
        _, *forms = gpu.contest([render(load_variant(variant), problem, arch=gpu.arch)], peers_for(problem))
        assert least < min(forms, key=lambda verdict: verdict.timing.time_us).rel_error < most


@pytest.mark.gpu
def test_a_peer_that_cannot_be_loaded_or_run_is_dropped(gpu):
    problem = Problem.parse("gemm:K=16,N=24,BIAS=1,RELU=1", 3)
    ours = render(load_variant("naive", "gemm"), problem, arch=gpu.arch)
    kernel, greedy, sound = gpu.contest([ours], [GreedyPeer("greedy", module="absent"), TorchPeer("cuBLAS")])
    assert kernel.timing
    assert sound.timing
    assert (greedy.status, greedy.timing) == (Status.INVALID, None)
    assert "out of memory" in greedy.message


@dataclass(frozen=True)
class GreedyPeer(TorchPeer):
    def form(self, problem):
        return torch.empty(2**42, device="cuda")
