"""Dumps of each layer's output."""

import gzip

import pytest

from experiments.data import read_activations
from variants import UserError

SIZES = {"conv1": 4, "pool1": 1, "fc1": 2}


def test_the_dumps_that_exist_are_read_in_layer_order(tmp_path):
    (tmp_path / "fc1_index_3.txt.gz").write_bytes(gzip.compress(b"5\n6\n"))
    (tmp_path / "conv1_index_3.txt").write_bytes("# map 0\r\n 1\t-2.5e-01\r\n\r\n3  4".encode("utf-8-sig"))
    (tmp_path / "pool1_index_0.txt").write_text("9")
    dumps = read_activations(tmp_path, 3, SIZES)
    assert [(layer, values.tolist()) for layer, values in dumps.items()] == [
        ("conv1", [1, -0.25, 3, 4]),
        ("fc1", [5, 6]),
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("fc1_index_1.txt", b"1 2", "no dump of image 0"),
        ("fc1_index_0.txt", b"1 2 3", "fc1_index_0.txt has 3 values, but fc1 puts out 2"),
        ("fc1_index_0.txt", b"1\nnan", "fc1_index_0.txt:2: nan is not finite"),
        ("fc1_index_0.txt", "1 2".encode("utf-16"), "fc1_index_0.txt is not UTF-8"),
    ],
)
def test_bad_dumps(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=cause):
        read_activations(tmp_path, 0, SIZES)


def test_real_dumps(test_data):
    dumps = read_activations(test_data / "lenet5", 0, {"conv1": 4704, "pool1": 1176, "fc3": 10})
    pooled = dumps["conv1"].clip(0).reshape(6, 14, 2, 14, 2).max(axis=(2, 4))
    assert pooled.ravel() == pytest.approx(dumps["pool1"])
    assert dumps["fc3"].argmax() == 3
