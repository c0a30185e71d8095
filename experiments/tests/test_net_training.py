"""Training: the labs' known curves by NumPy, and by every stage of kernels."""

import json
from dataclasses import replace

import numpy as np
import pytest

from experiments.networks.backend import Backend, opened
from experiments.networks.catalogue import LENET5, LENET86, MLP, SIMPLE_CNN
from experiments.networks.lowering import stages_of
from experiments.networks.parameters import load_weights
from experiments.networks.train_and_test import train_and_test
from experiments.networks.training import TrainingOptions, train
from tuner import Judge, Store
from variants import UserError
from variants.cards import HOPPER

KNOWN_CURVE = dict(
    zip(
        [500, *range(6000, 60001, 6000)],
        [83.792, 44.030, 35.491, 32.476, 29.323, 27.136, 25.355, 23.844, 22.624, 21.542, 20.362],
        strict=True,
    )
)
SMALL_MLP = replace(MLP, name="small mlp", layers=[replace(MLP.layers[0], outputs=64), *MLP.layers[1:]])
MLP_STAGES = [("cpu", "cpu"), *(pytest.param("cuda", s, marks=pytest.mark.gpu) for s in ("fused", "whole"))]


@pytest.fixture
def trained(tmp_path):
    def run(network, device, stage, course, start=None):
        with opened(Store(tmp_path / "results"), device) as backend:
            return train(backend, network, stage, course, start)

    return run


@pytest.fixture
def noise(tmp_path):
    """A folder with a few random training images of each kind."""
    generator, count = np.random.default_rng(0), 40
    labels = generator.integers(10, size=count, dtype=np.uint8)
    for split in ("train", "t10k"):
        header = np.array([0x803, count, 28, 28], ">u4").tobytes()
        (tmp_path / f"{split}-images-idx3-ubyte").write_bytes(header + generator.bytes(count * 784))
        (tmp_path / f"{split}-labels-idx1-ubyte").write_bytes(
            np.array([0x801, count], ">u4").tobytes() + labels.tobytes()
        )
    (tmp_path / "data_batch_1.bin").write_bytes(
        b"".join(bytes([label]) + generator.bytes(3072) for label in labels)
    )
    return tmp_path


@pytest.mark.parametrize(
    ("device", "stage", "count"),
    [
        ("cpu", "cpu", 12000),
        ("emulator", "persistent", 500),
        *(pytest.param("cuda", stage, 6000, marks=pytest.mark.gpu) for stage in ("naive", "tuned")),
        *(
            pytest.param("cuda", stage, 60000, marks=pytest.mark.gpu)
            for stage in ("graph", "fused", "persistent")
        ),
    ],
)
def test_simple_cnn_follows_the_known_curve(trained, test_data, device, stage, count):
    start = load_weights(SIMPLE_CNN, test_data / "simple-cnn" / "initial-weights.npz")
    curve = dict(trained(SIMPLE_CNN, device, stage, TrainingOptions(test_data / "mnist", count), start).curve)
    assert curve == pytest.approx(
        {seen: error for seen, error in KNOWN_CURVE.items() if seen <= count}, abs=0.05
    )


@pytest.mark.parametrize(("device", "stage"), MLP_STAGES)
def test_mlp_reaches_92_percent_in_two_epochs(test_data, tmp_path, device, stage):
    with opened(Store(tmp_path), device) as backend:
        result = train_and_test(
            backend, MLP, stage, TrainingOptions(test_data / "mnist", epochs=2), tmp_path / "mlp.safetensors"
        )
    assert result.test_accuracy >= 0.92
    assert np.array_equal(
        load_weights(MLP, result.saved_to)["fc1.weight"], result.training.weights["fc1.weight"]
    )


@pytest.mark.parametrize(
    ("network", "device", "stage"),
    [
        (SIMPLE_CNN, "emulator", "naive"),
        (SMALL_MLP, "emulator", "fused"),
        (SMALL_MLP, "emulator", "whole"),
        *(
            pytest.param(network, "cuda", stage, marks=pytest.mark.gpu)
            for network in (MLP, LENET5, LENET86)
            for stage in stages_of(network, training=True)[1:]
        ),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_kernels_take_the_same_steps_as_numpy(trained, noise, network, device, stage):
    batch = 1 if network.recipe.fixed_batch else 4
    course = TrainingOptions(noise, count=3 * batch, batch=batch, seed=3)
    by_kernels, by_numpy = (trained(network, *where, course) for where in ((device, stage), ("cpu", "cpu")))
    before = trained(network, "cpu", "cpu", replace(course, rate=1e-30)).weights
    assert np.concatenate(by_kernels.errors) == pytest.approx(np.concatenate(by_numpy.errors), rel=1e-4)
    for name, expected in by_numpy.weights.items():
        assert np.linalg.norm(by_kernels.weights[name] - expected) < 0.02 * np.linalg.norm(
            expected - before[name]
        ), name


@pytest.mark.parametrize(("device", "stage"), MLP_STAGES)
def test_the_seed_decides_the_run(trained, noise, device, stage):
    first, again, other = (
        trained(MLP, device, stage, TrainingOptions(noise, batch=16, seed=seed)).weights["fc1.weight"]
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("network", "batch", "multiprocessors", "stage"),
    [
        (MLP, 100, 132, "whole"),
        (MLP, 1000, 132, "fused"),  # too much shared memory
        (MLP, 100, 114, "fused"),  # the blocks would wait for ever
        (replace(MLP, recipe=replace(MLP.recipe, momentum=0.9)), 100, 132, "fused"),
    ],
)
def test_a_step_is_one_kernel_only_where_that_can_run(tmp_path, network, batch, multiprocessors, stage):
    with Judge("emulator", arch=replace(HOPPER, multiprocessors=multiprocessors)) as judge:
        assert Backend(Store(tmp_path), judge).stage_for(network, None, True, batch=batch) == stage


def test_a_loss_that_turns_nan_leaves_the_earlier_weights(invoke, noise, tmp_path):
    options = ["train", "--net", "mlp", "--data", noise, "--batch", 4, "--out", "w.safetensors"]
    assert json.loads(invoke(*options, "--json").stdout)["curve"][-1][0] == 80
    before = (tmp_path / "w.safetensors").read_bytes()
    (tmp_path / "start.safetensors").write_bytes(before)
    done = invoke(*options, "--weights", "start.safetensors", "--lr", "1e20")
    assert (done.returncode, "NaN" in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert (tmp_path / "w.safetensors").read_bytes() == before


@pytest.mark.parametrize(
    ("network", "course", "cause"),
    [
        (SIMPLE_CNN, {"batch": 8}, "1 image a step"),
        (MLP, {"count": 30}, "do not fill a batch"),
        (MLP, {"count": 41}, "40"),
    ],
)
def test_impossible_courses_are_refused(trained, noise, network, course, cause):
    with pytest.raises(UserError, match=cause):
        trained(network, "cpu", "cpu", TrainingOptions(noise, **course))


def test_a_place_that_cannot_take_the_weights_is_refused_before_training(noise, tmp_path):
    with opened(Store(tmp_path), "cpu") as backend, pytest.raises(UserError, match="is a folder"):
        train_and_test(
            backend,
            MLP,
            "cpu",
            TrainingOptions(noise, batch=4),
            tmp_path,
            on_progress=lambda *_: pytest.fail("it trained"),
        )
