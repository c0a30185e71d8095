"""What a layer's kernel takes over from around it: scaling, concatenation and pooling."""

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402

from experiments.models import layers_of  # noqa: E402
from kernellab import load  # noqa: E402
from kernellab.pytorch.choosing.contest import Contest  # noqa: E402
from kernellab.pytorch.graph import fusion  # noqa: E402
from kernellab.pytorch.graph.partition import partition  # noqa: E402
from kernellab.tests.test_fusion import Net, fused  # noqa: E402
from kernellab.tests.test_optimize import assert_near, inference, optimized, place  # noqa: E402, F401


def dense_block(m, x):
    features = [x]
    features.append(m.a(functional.silu(m.first(torch.cat(features, 1)))))
    features.append(m.c(m.b(m.second(torch.cat(features, 1)).relu())))
    return torch.cat(features, 1)


def excited(m, x):
    return m.b(x * m.a(x.mean((2, 3), keepdim=True)).sigmoid()) + x


def skip(m, x):
    y = m.a(x).relu()
    return torch.cat([y, m.norm(m.up(functional.max_pool2d(y, 2)))], dim=-3)


def tangled(m, x):
    a, b = m.a(x), m.b(x)
    inner = torch.cat([a, x], 1)
    return torch.cat([torch.cat([inner, b, a], 1), torch.cat([b, x, a[:, :3], inner], 1)[:, 3:]], 0)[:, :40]


def pointwise(inputs=8, outputs=8):
    return nn.Conv2d(inputs, outputs, 1)


def cases():
    norms = {"first": nn.BatchNorm2d(8), "second": nn.BatchNorm2d(16)}
    padded = nn.Conv2d(8, 8, 3, padding=1)
    return {
        "dense block": (
            Net(dense_block, a=pointwise(), b=pointwise(16), c=padded, **norms),
            ["scaled_conv X_GAP=16", "scaled_conv X_GAP=8", "conv GAP=16"],
        ),
        "excited": (Net(excited, a=pointwise(), b=pointwise()), ["pool2d", "conv", "scaled_conv"]),
        "skip": (
            Net(skip, a=padded, up=nn.ConvTranspose2d(8, 16, 2, 2), norm=nn.BatchNorm2d(16)),
            ["conv GAP=16", "pool2d X_GAP=16", "conv_transpose GAP=8"],
        ),
        "tangled": (Net(tangled, a=pointwise(), b=pointwise()), ["conv", "conv GAP=27"]),
        "pooled": (Net(lambda m, x: functional.max_pool2d(m.a(x).relu(), 2), a=padded), ["conv_pool"]),
        "scaled for two": (
            Net(lambda m, x: m.a(y := m.first(x).relu()) * y, a=pointwise(), first=nn.BatchNorm2d(8)),
            ["conv"],
        ),
    }


def described(problem):
    gaps = [f"{name}={problem.shape[name]}" for name in ("GAP", "X_GAP") if problem.shape.get(name)]
    return " ".join([problem.operation.name, *gaps])


@pytest.fixture(autouse=True)
def our_kernels_at_any_size(monkeypatch):
    monkeypatch.setattr(Contest, "winner", property(lambda contest: next(iter(contest.entries), None)))
    monkeypatch.setattr(fusion, "FEWEST_POOLED_OUTPUTS", 0)


@pytest.mark.parametrize("case", cases())
def test_it_is_fused_and_pytorch_can_stand_in_for_every_kernel(case):
    model, expected = cases()[case]
    model, x = model.half(), torch.randn(2, 8, 4, 6).half()
    layers, captured = fused(lambda x: [model(x)], x)
    assert [described(layer.problem) for layer in layers] == expected
    parts = partition(captured, {})
    got = parts.forward(x, *(values[0] for values in parts.constants.values()))[0]
    assert_near(got.contiguous(), model(x))


@pytest.mark.parametrize("case", [case for case in cases() if case != "scaled for two"])
def test_the_kernels_give_the_models_output_and_follow_its_weights(place, case):  # noqa: F811
    model, x = cases()[case][0].to(place, torch.half), torch.randn(2, 8, 4, 6).to(place, torch.half)
    fast = optimized(model, x)
    assert "PyTorch" not in {layer.kernel for layer in layers_of(fast.record)}
    for _ in range(2):
        assert_near(fast(x := torch.randn_like(x)), model(x))
        for weights in model.parameters():
            weights.data.mul_(-0.8)


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x: torch.cat([m.a(x), x], 1).sin(),
        lambda m, x: m.b(torch.cat([m.a(x), m.a(x).relu()], 1)),
    ],
)
def test_a_saved_model_reads_its_concatenations_anew(place, forward):  # noqa: F811
    model = Net(forward, a=pointwise(), b=pointwise(16)).to(place, torch.half)
    optimized(model, x := torch.randn(2, 8, 4, 6).to(place, torch.half), frozen=True).save("joined.kl")
    assert_near(load("joined.kl")(x := torch.randn_like(x)), model(x))


def test_a_chain_of_clamps_and_powers_is_one_epilogue(place):  # noqa: F811
    def forward(m, x):
        y = m.a(x)
        bent = torch.maximum(y.clamp(max=0.3) ** 3, functional.celu(y, 0.5)).minimum(y.clamp(min=-0.2) ** 2)
        return bent + y.clamp(0.5, -0.5) * y

    model, x = Net(forward, a=pointwise()).to(place), torch.randn(2, 8, 4, 6).to(place)
    fast = optimized(model, x)
    assert "clamp_max+pow+celu+maximum+clamp_min+pow+minimum+clamp+mul+add" in fast.table["shape"][0]
    assert_near(fast(x := torch.randn_like(x)), model(x))
