"""Capture and fusion, with PyTorch in the place of every kernel."""

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402

from kernellab.pytorch.graph import activation  # noqa: E402
from kernellab.pytorch.graph.capture import Captured, traced  # noqa: E402
from kernellab.pytorch.graph.fusion import fuse  # noqa: E402
from kernellab.pytorch.graph.partition import partition  # noqa: E402
from kernellab.pytorch.settings import Unsupported  # noqa: E402
from variants.cards import HOPPER, Architecture  # noqa: E402


class Net(nn.Module):
    """Its BatchNorms have statistics that matter."""

    def __init__(self, function, **modules):
        super().__init__()
        self.function = function
        for name, module in modules.items():
            self.add_module(name, module)
        for norm in (m for m in self.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)):
            for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                if tensor is not None:
                    nn.init.uniform_(tensor, 0.3, 1.5)
        self.eval()

    def forward(self, *args, **keywords):
        return self.function(self, *args, **keywords)


def conv(*args, **options):
    return nn.Conv2d(4, 4, *(args or [1]), **options)


def in_place(m, x):
    y = m.norm(m.a(x))
    y += m.b(x)
    return y.relu_().view(2, -1)


def layer_scale(m, x):
    y = m.a(x.permute(0, 2, 3, 1).contiguous()).permute(0, 3, 1, 2)
    return m.norm.weight[:, None, None] * y + x


IMAGE = (2, 4, 6, 4)
CASES = {
    "in place": (
        in_place,
        IMAGE,
        ["BIAS", "BIAS RESIDUAL RELU"],
        {"a": conv(bias=False), "b": conv(), "norm": nn.BatchNorm2d(4)},
    ),
    "needed twice": (
        lambda m, x: (y := m.a(x)).relu() + y,
        IMAGE,
        ["BIAS generated"],
        {"a": conv(3, padding="same")},
    ),
    "needed later": (lambda m, x: (y := m.a(x)).relu() + y.flip(0), IMAGE, ["BIAS"], {"a": conv()}),
    "added to itself": (lambda m, x: (y := m.a(x)) + y, IMAGE, ["BIAS generated"], {"a": conv()}),
    "layer scale": (layer_scale, IMAGE, ["BIAS RESIDUAL"], {"a": nn.Linear(4, 4), "norm": nn.BatchNorm2d(4)}),
    "scale of columns": (lambda m, x: m.a(x) * m.a.bias, IMAGE, ["BIAS"], {"a": conv()}),
    "two branches": (
        lambda m, x: (m.a(x) + m.b(x)).relu(),
        IMAGE,
        ["BIAS", "BIAS RESIDUAL RELU"],
        {"a": conv(), "b": conv()},
    ),
    "upsampling": (
        lambda m, x: m.a(x).relu(),
        IMAGE,
        ["BIAS RELU"],
        {"a": nn.ConvTranspose2d(4, 3, (2, 3), (2, 3))},
    ),
    "overlapping upsampling": (
        lambda m, x: m.a(x),
        IMAGE,
        ["BIAS"],
        {"a": nn.ConvTranspose2d(4, 3, 3, 2, 1, (1, 0))},
    ),
    "patches": (lambda m, x: m.a(x), (2, 3, 16, 27), ["BIAS"], {"a": nn.Conv2d(3, 5, (8, 9), (8, 9))}),
    "scaled sum": (lambda m, x: torch.add(m.a(x), x, alpha=2), IMAGE, ["BIAS"], {"a": conv()}),
    "broadcast sum": (lambda m, x: m.a(x) + x[:1], IMAGE, ["BIAS"], {"a": conv()}),
    "sum after activation": (lambda m, x: functional.silu(m.a(x)) + x, IMAGE, ["BIAS SILU"], {"a": conv()}),
    "other clamp": (
        lambda m, x: functional.hardtanh(m.a(x), 0, 0.5),
        IMAGE,
        ["BIAS generated"],
        {"a": conv()},
    ),
    "approximate GELU": (
        lambda m, x: functional.gelu(m.a(x), approximate="tanh"),
        IMAGE,
        ["BIAS generated"],
        {"a": conv()},
    ),
    "computed weights": (
        lambda m, x: m.b(m.a(9 * x)),
        IMAGE,
        ["BIAS RELU6"],
        {
            "a": nn.utils.parametrizations.weight_norm(conv((1, 3), groups=2, dilation=(2, 1))),
            "b": nn.ReLU6(),
        },
    ),
    "weights from the input": (lambda m, x: functional.conv2d(x, x), IMAGE, [], {}),
    "uneven padding": (lambda m, x: m.a(x), IMAGE, ["BIAS"], {"a": conv(2, padding="same")}),
    "batch statistics": (
        lambda m, x: m.norm(m.a(x)),
        IMAGE,
        ["BIAS"],
        {"a": conv(), "norm": nn.BatchNorm2d(4, track_running_stats=False)},
    ),
    "1-D": (
        lambda m, x: functional.hardswish(m.norm(m.a(x)) + x),
        (2, 4, 9),
        ["BIAS RESIDUAL HARDSWISH"],
        {"a": nn.Conv1d(4, 4, 3, padding=2, dilation=2), "norm": nn.BatchNorm1d(4, affine=False)},
    ),
    "tokens": (
        lambda m, x: m.norm(m.b(functional.gelu(m.a(x)))),
        (2, 4, 4),
        ["BIAS GELU", ""],
        {"a": nn.Linear(4, 5), "b": nn.Linear(5, 4, bias=False), "norm": nn.BatchNorm1d(4)},
    ),
    "classifier": (
        lambda m, x: m.norm(m.a(m.drop(x.mean((-1, -2))))),
        IMAGE,
        ["AVERAGE", "BIAS"],
        {"a": nn.Linear(4, 3), "norm": nn.BatchNorm1d(3), "drop": nn.Dropout()},
    ),
    "pooling": (
        lambda m, x: functional.avg_pool2d(functional.max_pool2d(x, 3, 1, 1), (3, 2)),
        IMAGE,
        ["", "AVERAGE"],
        {},
    ),
    "other pooling": (
        lambda m, x: functional.avg_pool2d(
            functional.max_pool2d(x, 3, 2, ceil_mode=True), 3, 1, 1, count_include_pad=False
        ).mean(1),
        IMAGE,
        [],
        {},
    ),
}


def fused(model, x, arch=HOPPER):
    captured = Captured(traced(model, [x]), [x], ())
    return fuse(captured, "nhwc", arch, lambda node: ""), captured


def described(layer):
    flags = [flag for flag in layer.problem.operation.flags if layer.problem.shape[flag]]
    return " ".join(flags).replace(activation.STAND_IN, "generated" if layer.activation.code else "SILU")


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("case", CASES)
@torch.no_grad()
def test_what_is_fused_and_that_it_computes_the_same(case):
    function, shape, expected, modules = CASES[case]
    model, x = Net(function, **modules), torch.randn(shape)
    layers, captured = fused(lambda x: [model(x)], x)
    assert list(map(described, layers)) == expected
    parts = partition(captured, {})
    stored = [values[0] for values in parts.constants.values()]
    torch.testing.assert_close(parts.forward(x := torch.randn(shape), *stored)[0], model(x))


@pytest.mark.parametrize(("arch", "precision"), [("sm_70", "fp32"), ("sm_75", "fp32"), ("sm_80", "tf32")])
@torch.no_grad()
def test_only_a_card_that_has_tf32_gets_that_class(arch, precision):
    model = conv()
    (layer,), _ = fused(lambda x: [model(x)], torch.ones(IMAGE), Architecture.named(arch))
    assert layer.problem.precision.name == precision


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (nn.BatchNorm2d(4), "call model.eval"),
        (nn.Dropout(), "random numbers"),
        (Net(lambda m, x: x.add_(1)), "in place"),
        (Net(lambda m, x: x if x.sum() > 0 else -x), "cannot capture"),
        (Net(lambda m, x: x[x > 0]), "depend on the values"),
        (Net(lambda m, x: x.relu().as_strided((2, 2), (1, 3))), "as_strided"),
    ],
)
def test_what_cannot_be_replayed_is_refused(model, reason):
    with torch.no_grad(), pytest.raises(Unsupported, match=reason):
        fused(lambda x: [model(x)], torch.ones(IMAGE))
