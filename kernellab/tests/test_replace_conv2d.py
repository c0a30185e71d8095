"""`replace_conv2d` on the CPU, where the reference stands in for each kernel and the times are made up."""

import copy
import ctypes
import shlex
from types import SimpleNamespace

import numpy as np
import pytest

from experiments import find_problem
from kernellab import TunedLayer, UserError, replace_conv2d
from kernellab.export.libraries import PyTorch
from kernellab.pytorch import conv2d
from kernellab.pytorch.conv2d import CallTime
from tuner.verdict import Rejected, Status

torch = pytest.importorskip("torch")


class ReferenceLauncher:
    def __init__(self, problem, weights, is_right=True):
        self.problem, self.weights, self.is_right = problem, copy.deepcopy(weights), is_right
        self.source = SimpleNamespace(bytes_of=lambda name: 4 * problem.tensors[name].size)

    def __call__(self, views, stream):
        arrays = {
            name: np.ctypeslib.as_array(
                ctypes.cast(view.address, ctypes.POINTER(ctypes.c_float)), self.problem.tensors[name].shape
            )
            for name, view in views.items()
        }
        outputs = {tensor.name: arrays.pop(tensor.name) for tensor in self.problem.with_role("output")}
        for name, values in self.problem.reference(self.weights | arrays).items():
            outputs[name][...] = values

    def validate(self):
        if not self.is_right:
            raise Rejected(Status.WRONG, "Made up.")


def layer_on_cpu(problem, weights, name="kernel", is_right=True):
    choice = SimpleNamespace(variant=SimpleNamespace(name=name), config="")
    return TunedLayer(problem, choice, -1, ReferenceLauncher(problem, weights, is_right))


@pytest.fixture
def replace(monkeypatch):
    """PyTorch takes 10 µs in a graph and 20 µs eagerly. The kernels' times go by their names."""

    def run(module, x, frozen=False, **kernels):
        def layers(problems, weights, device, results):
            return [layer_on_cpu(problems[0], weights, name, name != "wrong") for name in kernels]

        times = [CallTime(10, 20), *(CallTime(*pair) for pair in kernels.values())]
        monkeypatch.setattr(conv2d, "candidate_layers", layers)
        monkeypatch.setattr(conv2d, "time_calls", lambda functions, x: times)
        return replace_conv2d(module, x, frozen=frozen)

    monkeypatch.setattr(PyTorch, "current_stream", lambda self, device: 0)
    monkeypatch.setattr(PyTorch, "empty", lambda self, layout: torch.empty(layout.shape))
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    with torch.no_grad():
        yield run


@pytest.mark.parametrize("channels_last", ["", "input", "module", "module and input"])
@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": (1, 3), "stride": (2, 1), "padding": (0, 2), "groups": 2},
        {"kernel_size": (3, 2), "dilation": (3, 2), "padding": "same", "bias": False},
        {"kernel_size": (9, 11)},
    ],
    ids=["rectangular", "dilated", "one pixel"],
)
def test_the_replacement_gives_the_values_and_layout_of_the_module(replace, options, channels_last):
    module, x = torch.nn.Conv2d(4, 6, **options), torch.randn(3, 4, 9, 11)
    module = module.to(memory_format=torch.channels_last) if "module" in channels_last else module
    x = x.to(memory_format=torch.channels_last) if "input" in channels_last else x
    got, expected = replace(module, x, quick=(1, 1))(x), module(x)
    torch.testing.assert_close(got, expected)
    assert got.is_contiguous() == expected.is_contiguous()


def test_the_replacement_follows_the_weights_unless_it_is_frozen(replace):
    module, x = torch.nn.Conv2d(2, 3, 1), torch.randn(1, 2, 2, 2)
    following, frozen = (replace(module, x, frozen, quick=(1, 1)) for frozen in (False, True))
    before = module(x)
    module.weight.data.mul_(3)
    following.load_state_dict(module.state_dict() | {"bias": torch.ones(3)})
    torch.testing.assert_close(following(x), module(x))
    torch.testing.assert_close(frozen(x), before)
    torch.testing.assert_close(following(other := torch.randn(3, 2, 5, 1)), module(other))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("bias", [True, False])
def test_the_replacement_has_the_gradients_of_the_module(replace, layout, bias):
    module = torch.nn.Conv2d(4, 6, (2, 3), stride=(2, 1), padding=1, groups=2, bias=bias)
    x = torch.randn(3, 4, 9, 7).to(memory_format=layout).requires_grad_()

    def gradients(function, twice):
        given = [x, *function.parameters()]
        first = torch.autograd.grad(function(x).relu_().square().sum(), given, create_graph=twice)
        return torch.autograd.grad(first[0].square().sum(), given) if twice else first

    with torch.enable_grad():
        tuned = replace(module, x, quick=(1, 1))
        assert len(tuned.layers) == 3
        for twice in (False, True):
            torch.testing.assert_close(
                gradients(tuned, twice), gradients(module, twice), atol=1e-4, rtol=1e-4
            )


def test_a_second_input_may_be_named_x(replace):
    problem = find_problem("conv_grad_weights:C=1,H=4,W=4,M=2,K=3", 2)
    first, second = (tensor.name for tensor in problem.with_role("input"))
    layer, seen = layer_on_cpu(problem, {}), []
    layer._launch = lambda views, stream: seen.append({name: view.address for name, view in views.items()})
    inputs = {name: torch.ones(problem.tensors[name].shape) for name in (first, second)}
    layer(inputs[first], x=inputs["x"])
    layer(**inputs)
    assert all(views[name] == x.data_ptr() for views in seen for name, x in inputs.items())
    assert len(seen) == 2


def test_the_fastest_right_kernel_is_taken(replace):
    tuned = replace(torch.nn.Conv2d(1, 1, 1), torch.ones(1, 1, 2, 2), fair=(9, 9), wrong=(1, 1), good=(5, 5))
    assert tuned.layers["conv"].choice.variant.name == "good"


@pytest.mark.parametrize(
    "kernels", [{"a": (11, 12)}, {"a": (5, 21)}, {"a": (9.9, 10)}, {"a": (2, 6, 6)}, {"wrong": (1, 1)}, {}]
)
def test_the_module_is_kept_unless_a_kernel_is_faster_in_both_ways(replace, kernels):
    module, x = torch.nn.Conv2d(2, 2, (1, 3), groups=2), torch.ones(5, 2, 4, 4)
    with pytest.warns(UserWarning, match="is kept") as caught:
        assert replace(module, x, **kernels) is module
    _, _, _, layer, _, batch, _, precision, *_ = shlex.split(str(caught[0].message).partition("one: ")[2])
    assert find_problem(layer, int(batch), precision) == conv2d.problems_of(module, x)[0]


@pytest.mark.parametrize(("is_allowed", "precisions"), [(True, ["tf32", "fp32"]), (False, ["fp32"])])
def test_tf32_follows_the_setting_of_pytorch(monkeypatch, is_allowed, precisions):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", is_allowed)
    problems = conv2d.problems_of(torch.nn.Conv2d(1, 1, 1), torch.ones(1, 1, 2, 2))
    assert [problem.precision.name for problem in problems] == precisions


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_tracing_a_frozen_one_is_refused(replace):
    x = torch.ones(1, 1, 2, 2)
    with pytest.raises(UserError, match="cannot record"):
        torch.jit.trace(replace(torch.nn.Conv2d(1, 1, 1), x, True, quick=(1, 1)), x)


def test_further_inputs_go_by_name(replace):
    weights = {"w": np.eye(4, dtype="float32"), "bias": np.zeros(4, "float32")}
    layer = layer_on_cpu(find_problem("gemm:K=4,N=4,RESIDUAL=1", 2), weights)
    x, residual = torch.randn(2, 4), torch.randn(2, 4)
    torch.testing.assert_close(layer(x, residual=residual), x + residual)
    with pytest.raises(UserError, match="takes residual, not nothing"):
        layer(x)
    with pytest.raises(UserError, match="out overlaps residual"):
        layer(x, residual, residual=residual)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("name", ["spectral_norm", "weight_norm"])
def test_weights_that_a_hook_computes_are_refused(replace, name):
    module = getattr(torch.nn.utils, name)(torch.nn.Conv2d(2, 3, 3))
    with pytest.raises(UserError, match="A hook computes its weights"):
        replace(module, torch.ones(1, 2, 5, 5), quick=(1, 1))


def test_it_is_used_as_the_original_is(replace):
    from torch.nn.utils import prune

    module, x = torch.nn.Conv2d(2, 3, 3), torch.randn(1, 2, 5, 5)
    original, fast = copy.deepcopy(module), replace(module, x, quick=(1, 1))
    assert (fast.out_channels, fast.stride) == (3, (1, 1))
    uses = [
        lambda m: m(input=x),
        lambda m: torch.func.grad(lambda x: m(x).square().sum())(x),
        lambda m: torch.vmap(m)(x[None]),
        lambda m: torch.autograd.functional.jacobian(m, x, vectorize=True),
        lambda m: prune.l1_unstructured(m, "weight", 0.5)(x),
    ]
    with torch.enable_grad():
        for use in uses:
            torch.testing.assert_close(use(fast), use(original))
