"""Capture and fusion, with PyTorch in the place of every kernel."""

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402

from kernellab.pytorch.capture import Captured, Unsupported  # noqa: E402
from kernellab.pytorch.fusion import fuse  # noqa: E402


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


IMAGE = (2, 4, 6, 4)
CASES = {
    "in place": (
        in_place,
        IMAGE,
        ["BIAS RESIDUAL RELU", "BIAS"],
        {"a": conv(bias=False), "b": conv(), "norm": nn.BatchNorm2d(4)},
    ),
    "needed twice": (lambda m, x: (y := m.a(x)).relu() + y, IMAGE, ["BIAS"], {"a": conv(3, padding="same")}),
    "added to itself": (lambda m, x: (y := m.a(x)) + y, IMAGE, ["BIAS"], {"a": conv()}),
    "scaled sum": (lambda m, x: torch.add(m.a(x), x, alpha=2), IMAGE, ["BIAS"], {"a": conv()}),
    "broadcast sum": (lambda m, x: m.a(x) + x[:1], IMAGE, ["BIAS"], {"a": conv()}),
    "sum after activation": (lambda m, x: functional.silu(m.a(x)) + x, IMAGE, ["BIAS SILU"], {"a": conv()}),
    "other clamp": (lambda m, x: functional.hardtanh(m.a(x), 0, 0.5), IMAGE, ["BIAS"], {"a": conv()}),
    "approximate GELU": (
        lambda m, x: functional.gelu(m.a(x), approximate="tanh"),
        IMAGE,
        ["BIAS"],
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
    "uneven padding": (lambda m, x: m.a(x), IMAGE, [], {"a": conv(2, padding="same")}),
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


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("case", CASES)
@torch.no_grad()
def test_what_is_fused_and_that_it_computes_the_same(case):
    function, shape, flags, modules = CASES[case]
    model, x = Net(function, **modules), torch.randn(shape)
    layers = fuse(captured := Captured(model, (x,), {}), "nhwc")
    problems = [layer.problem for layer in layers]
    assert [" ".join(flag for flag in p.operation.flags if p.shape[flag]) for p in problems] == flags
    torch.testing.assert_close(captured.module()(x := torch.randn(shape))[0], model(x))


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (nn.BatchNorm2d(4), "Call model.eval"),
        (Net(lambda m, x: x.add_(1)), "in place"),
        (Net(lambda m, x: x if x.sum() > 0 else -x), "cannot capture"),
        (Net(lambda m, x: x[x > 0]), "depend on the values"),
    ],
)
def test_what_cannot_be_replayed_is_refused(model, reason):
    with torch.no_grad(), pytest.raises(Unsupported, match=reason):
        Captured(model, (torch.ones(IMAGE),), {})
