"""Backward references against finite differences of the forward ones, and fused against unfused."""

import numpy as np
import pytest

from experiments.networks.catalogue import NETWORKS, Network, Recipe
from experiments.networks.executors import NumpyExecutor
from experiments.networks.layers import Conv, Dense, Dropout, Pool, Relu, Sigmoid, Softmax
from experiments.networks.lowering import inference_schedule, stages_of, training_schedule
from experiments.networks.parameters import initial_weights, to_buffers, weight_sizes
from experiments.networks.workloads import InferenceWorkload, TrainingWorkload
from variants import Problem
from variants.training.dropout import dropout_factors


def tiny_network(last):
    layers = [
        *(
            Conv("conv1", 3, 3),
            Relu("relu1"),
            Pool("pool1", 2),
            Conv("conv2", 2, 2),
            Sigmoid("squash"),
            Pool("pool2", 3),
        ),
        *(Dense("fc1", 6), Dropout("dropout", 30), Relu("relu2"), Dense("fc2", 10), last),
    ]
    return Network("tiny", "mnist", (2, 12, 12), (1 / 127, -1), layers, (3,), Recipe(batch=3, rate=1.0))


@pytest.mark.parametrize(
    "last", [Softmax("output"), Sigmoid("output")], ids=["cross-entropy", "squared error"]
)
def test_a_step_goes_down_the_gradient_of_the_loss(last):
    network, generator = tiny_network(last), np.random.default_rng(5)
    weights = {
        name: generator.normal(0, 0.5, w.shape) for name, w in initial_weights(network, generator).items()
    }
    labels = np.array([1, 7, 4])
    given = to_buffers(network, weights) | {
        "pixels": generator.integers(256, size=3 * 288),
        "labels": labels,
        "key": np.array([9]),
    }

    def step(changes):
        executor = NumpyExecutor(training_schedule(network, "cpu", 3, "fp64"), given | changes)
        executor.step()
        outputs = executor.read("output").reshape(3, 10)
        if isinstance(last, Softmax):
            return executor, -np.log(outputs[range(3), labels]).mean()
        return executor, ((outputs - np.eye(10)[labels]) ** 2).sum() / 2 / 3

    after, _ = step({})
    for name in weight_sizes(network):
        direction = generator.normal(size=given[name].shape)
        slope = (
            step({name: given[name] + 1e-6 * direction})[1] - step({name: given[name] - 1e-6 * direction})[1]
        ) / 2e-6
        assert abs(slope) > 1e-6
        assert (given[name].ravel() - after.read(name)) @ direction.ravel() == pytest.approx(
            slope, rel=1e-4
        ), name


def test_strided_and_padded_convolutions_have_the_right_gradients():
    generator, text = np.random.default_rng(2), "C=2,H=9,W=11,M=3,K=4,STRIDE=3,PAD=2"
    forward, to_input, to_weights = (
        Problem.parse(f"{op}:{text}", 2) for op in ("conv", "conv_grad_input", "conv_grad_weights")
    )
    x, w, dy = (generator.normal(size=forward.tensors[name].shape) for name in ("x", "w", "y"))
    # The convolution is linear in each, so <dy, y> = <dx, x> = <dw, w>.
    product = np.vdot(
        dy, forward.operation.reference(forward.shape, {"x": x, "w": w, "bias": np.zeros(3)})["y"]
    )
    assert np.vdot(
        x, to_input.operation.reference(to_input.shape, {"dy": dy, "w": w})["dx"]
    ) == pytest.approx(product)
    assert np.vdot(
        w, to_weights.operation.reference(to_weights.shape, {"dy": dy, "x": x})["dw"]
    ) == pytest.approx(product)


def test_pooling_passes_the_gradient_to_every_tied_maximum():
    problem = Problem.parse("pool_grad:C=1,H=2,W=3,POOL=2")
    arrays = {"x": np.array([[[[5.0, 1, 2], [0, 5, 3]]]]), "dy": np.array([[[[10.0, 20]]]])}
    assert problem.operation.reference(problem.shape, arrays)["dx"].tolist() == [[[[10, 0, 0], [0, 10, 20]]]]


def test_dropout_drops_its_share_and_each_key_another():
    first, second = (dropout_factors(np.array([key]), np.ones((100, 1024)), 40) for key in (1, 2))
    assert set(np.unique(first)) == {0, 100 / 60}
    assert (first == 0).mean() == pytest.approx(0.4, abs=0.005)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(0.16, abs=0.005)


@pytest.mark.parametrize("name", NETWORKS)
def test_fusing_changes_no_result(name):
    network = NETWORKS[name]
    classifying, stepping = (
        InferenceWorkload(network, 2, "fp64"),
        TrainingWorkload(network, 1 if network.recipe.fixed_batch else 2, "fp32"),
    )
    for stage in stages_of(network, training=False)[3:]:
        executor = NumpyExecutor(inference_schedule(network, stage, 2, "fp64"), classifying.given)
        executor.step()
        assert classifying.error_of(executor) < 1e-13
    for stage in stages_of(network, training=True)[4:]:
        schedule = stepping.schedule(stage, "fp64")
        executor = NumpyExecutor(schedule, stepping.given, stepping.steps_of(schedule))
        for step in range(executor.steps):
            executor.step(step)
        assert stepping.error_of(executor) < 1e-10
