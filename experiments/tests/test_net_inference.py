"""Inference: the labs' known answers by NumPy, and by every stage of kernels."""

import json

import numpy as np
import pytest

from experiments.data import open_data_set
from experiments.networks.backend import opened
from experiments.networks.catalogue import LENET5, LENET86, NETWORKS
from experiments.networks.inference import Request, infer
from experiments.networks.lowering import stages_of
from experiments.networks.parameters import load_weights
from experiments.networks.runner import Runner
from kernellab.cli.commands import program
from tuner import Store
from variants import Problem, UserError, load_variant
from variants.starters import copy_variant

FIRST_TEN = [3, 1, 8, 0, 4, 5, 9, 6, 3, 1]
COURSE_FILES = {
    "lenet86": ("lenet86/weights-86.bin", "fashion-mnist"),
    "lenet5": ("lenet5/values.txt", "cifar-10"),
}


def kernel_stages(network):
    return stages_of(network, training=False)[1:]


def stages_with_marks(network):
    return [
        ("cpu", "cpu"),
        *(pytest.param("cuda", stage, marks=pytest.mark.gpu) for stage in kernel_stages(network)),
    ]


@pytest.fixture
def classify(test_data, tmp_path):
    """Runs a network on its course's weights."""

    def run(network, device, stage, precision="fp32", variants=(), **request):
        weights, folder = COURSE_FILES[network.name]
        with opened(Store(tmp_path), device, variants=variants) as backend:
            runner = Runner(backend, network, load_weights(network, test_data / weights), stage, precision)
            return infer(runner, Request(**{"data": test_data / folder, "timed": False} | request))

    return run


def correct_among(result, count):
    return int(np.equal(result.predictions[:count], result.labels[:count]).sum())


@pytest.mark.parametrize(("device", "stage"), stages_with_marks(LENET86))
def test_lenet86_gives_the_known_answers(classify, device, stage):
    result = classify(LENET86, device, stage)
    assert [correct_among(result, count) for count in (100, 1000, 10000)] == [86, 886, 8714]


@pytest.mark.parametrize("precision", ["fp32", "fp64"])
@pytest.mark.parametrize(("device", "stage"), stages_with_marks(LENET5))
def test_lenet5_gives_the_known_answers(classify, device, stage, precision):
    result = classify(LENET5, device, stage, precision)
    assert result.predictions[:10] == FIRST_TEN
    assert [correct_among(result, count) for count in (128, 1000)] == [90, 734]


@pytest.mark.gpu
@pytest.mark.parametrize("batch", [1, 16])
def test_lenet5_gives_them_in_small_batches_too(classify, batch):
    assert correct_among(classify(LENET5, "cuda", "whole", batch=batch), 1000) == 734


@pytest.mark.parametrize(
    ("network", "stage"),
    [(LENET86, "fused"), (LENET5, "naive"), (LENET5, "fused"), (LENET5, "whole")],
    ids=lambda v: getattr(v, "name", v),
)
def test_kernels_on_the_emulator_agree_with_numpy(classify, network, stage):
    emulated, expected = (
        classify(network, *where, count=3, batch=2) for where in (("emulator", stage), ("cpu", "cpu"))
    )
    assert emulated.predictions == expected.predictions
    assert emulated.first_outputs == pytest.approx(expected.first_outputs, abs=1e-5)


def test_resizing_gives_the_course_files_byte_for_byte(test_data):
    small, large = (
        next(open_data_set("fashion-mnist", "test", test_data / folder).batches(range(100), 100))[0]
        for folder in ("fashion-mnist", "lenet86")
    )
    resize = Problem.parse("resize:N=28,SIDE=86", 100)
    assert np.array_equal(resize.operation.reference(resize.shape, {"x": small[:, 0]})["y"], large[:, 0])


def test_the_course_s_large_images_need_no_resizing(classify, test_data):
    assert classify(LENET86, "cpu", "cpu", data=test_data / "lenet86").correct == 86


def test_an_offset_and_a_short_last_batch(classify):
    assert classify(LENET5, "cpu", "cpu", offset=3, count=7, batch=4).predictions == FIRST_TEN[3:]


def test_dumps_match_and_the_first_that_does_not_is_named(classify, test_data, tmp_path):
    result = classify(LENET5, "cpu", "cpu", "fp64", count=1, compare=test_data / "lenet5")
    assert len(result.differences) == 7
    assert max(largest for largest, _ in result.differences.values()) < 1e-5
    for name in ("pool1", "conv2", "fc1"):
        values = np.loadtxt((test_data / "lenet5" / f"{name}_index_0.txt").read_text().split())
        values[5] += 0.01 * (name != "pool1")
        np.savetxt(tmp_path / f"{name}_index_0.txt", values)
    assert classify(LENET5, "cpu", "cpu", count=1, compare=tmp_path).first_differing == "conv2"


def test_a_user_s_convolution_is_checked_and_then_used(classify, tmp_path):
    path = copy_variant(load_variant("naive"), tmp_path / "mine.cu")
    result = classify(LENET5, "emulator", "naive", variants=[load_variant(path)], count=2, timed=True)
    assert [cost.part for cost in result.costs if cost.kernel.choice.variant.name == "mine"] == [
        "conv1",
        "conv2",
    ]
    assert result.predictions == result.cpu_predictions == FIRST_TEN[:2]
    path.write_text(path.read_text().replace("filter[p * K + q]", "filter[q * K + p]"))
    with pytest.raises(UserError, match=r"mine on .*: wrong"):
        classify(LENET5, "emulator", "naive", variants=[load_variant(path)], count=2)


@pytest.mark.parametrize(
    ("name", "least"), [("lenet86", 0.86), ("lenet5", 0.6), ("simple-cnn", 0.94), ("mlp", 0.96)]
)
def test_the_shipped_weights_are_good(test_data, tmp_path, name, least):
    network = NETWORKS[name]
    with opened(Store(tmp_path), "cpu") as backend:
        result = infer(
            Runner(backend, network, load_weights(network), "cpu"),
            Request(test_data / network.data_set, count=1000, timed=False),
        )
    assert result.correct >= least * 1000


def test_the_command_classifies_a_picture_and_saves_images(invoke, test_data, tmp_path):
    answer = json.loads(
        invoke("infer", "--net", "simple-cnn", "--image", test_data / "simple-cnn/test.ppm", "--json").stdout
    )
    assert answer["predictions"] == [8]
    assert len(answer["probabilities"]) == 10
    done = invoke(
        "infer", "--net", "lenet5", "--data", test_data / "cifar-10", "--count", 2, "--save-images", "out"
    )
    assert "Score" in done.stdout
    assert [path.suffix for path in (tmp_path / "out").glob("*cat*")] == [".bmp"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--net", "lenet6"], "Did you mean lenet"),
        (["--net", "lenet5", "--stage", "tuned", "--device", "cpu"], "NumPy cannot"),
        (["--net", "mlp", "--stage", "whole"], "no stage 'whole'"),
    ],
)
def test_mistakes_get_a_message(invoke, options, cause):
    done = invoke("infer", *options)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert cause in done.stderr


@pytest.mark.parametrize(("net", "data"), [("mlp", "fashion-mnist"), ("lenet86", "mnist"), ("mlp", "mnist")])
def test_the_other_mnist_set_gets_a_warning(test_data, capsys, net, data):
    program.run(
        [
            "kernellab",
            "infer",
            "--net",
            net,
            "--data",
            str(test_data / data),
            "--count",
            "1",
            "--device",
            "cpu",
        ]
    )
    assert (f"These images are {data}" in capsys.readouterr().err) == ((net, data) != ("mlp", "mnist"))
