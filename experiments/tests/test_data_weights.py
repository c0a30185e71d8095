"""Weights in each format, and what is said about files that do not fit."""

import errno
import gzip
import io
import pickle
import struct
import zipfile

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save

from experiments.data import read_weights, write_weights
from variants import UserError

SHAPES = {"conv1.weight": (2, 1, 3, 3), "fc1.weight": (3, 4), "fc1.bias": (3,)}
RANDOM = np.random.default_rng(0)
WEIGHTS = {name: RANDOM.standard_normal(shape, np.float32) for name, shape in SHAPES.items()}
CONV, DENSE, BIAS = WEIGHTS.values()


def npz(weights):
    np.savez_compressed(file := io.BytesIO(), **weights)
    return file.getvalue()


def values_txt(weights):
    return "".join(
        f"{name}: torch.Size({list(tensor.shape)})\n\n{' '.join(map(str, tensor.ravel().tolist()))} \n\n"
        for name, tensor in weights.items()
    ).encode()


def course_bin(weights):
    conv, dense, bias = weights.values()
    blocks = [np.append(conv, [7, 7]), np.empty(0), np.append(dense, bias)]
    return struct.pack("<i", 3) + b"".join(
        struct.pack("<i", b.size) + b.astype("<f4").tobytes() for b in blocks
    )


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


def lying_npz():
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return zipped("fc1.bias.npy", file.getvalue() + bytes(12))


every_format = pytest.mark.parametrize("encode", [save, npz, values_txt, course_bin])


@pytest.fixture
def read(tmp_path):
    def read(content):
        (path := tmp_path / "my-weights").write_bytes(content)
        return read_weights(path, SHAPES, "tiny")

    return read


def assert_same(weights):
    assert list(weights) == list(SHAPES)
    for name, tensor in weights.items():
        assert np.array_equal(tensor, WEIGHTS[name])
        assert tensor.flags.writeable and tensor.flags.c_contiguous and tensor.dtype.isnative


@every_format
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_formats(read, encode, pack):
    weights = read(pack(encode(WEIGHTS)))
    assert_same(weights)
    assert weights["fc1.bias"].dtype == (np.float64 if encode is values_txt else np.float32)


@every_format
def test_weights_of_another_network(read, encode):
    with pytest.raises(UserError, match=r"my-weights is not for tiny: .*fc1"):
        read(encode(WEIGHTS | {"fc1.weight": np.zeros((3, 5), np.float32)}))


@every_format
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_weights_that_are_not_finite(read, encode, value):
    with pytest.raises(UserError, match=r"my-weights.*finite"):
        read(encode(WEIGHTS | {"fc1.bias": np.array([0, value, 0], np.float32)}))


@every_format
def test_a_file_cut_anywhere(read, encode):
    content = encode(WEIGHTS)
    # Text that is cut within its last number is still valid.
    end = content.rstrip().rindex(b" ") if encode is values_txt else len(content)
    for length in range(0, end, 7):
        with pytest.raises(UserError, match="my-weights"):
            read(content[:length])


def test_text_as_editors_save_it(read):
    text = values_txt(WEIGHTS).decode().replace(" ", " \t").replace(":", " :").replace("\n", "\r\n  ")
    assert_same(read(("# trained on Tuesday\r\n" + text).encode("utf-8-sig")))


def test_other_names_are_matched_by_shape(read):
    assert_same(read(npz({"b": BIAS.astype(">f4"), "W": np.asfortranarray(DENSE), "F": CONV})))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (npz({"F": CONV, "W": DENSE, "a": BIAS, "b": BIAS}), "both a and b could be fc1.bias"),
        (npz({"F": CONV, "W": DENSE}), r"no fc1.bias of shape \[3\]"),
        (npz(WEIGHTS | {"conv1.bias": np.ones(2)}), "no place for its conv1.bias"),
        (npz(WEIGHTS | {"fc1.bias": np.arange(3)}), "fc1.bias is of type int64"),
        (npz(WEIGHTS | {"fc1.bias": np.full(3, 1e300)}), "too large for float32"),
        (npz({"arr_0": WEIGHTS}), "holds a pickle"),
        (pickle.dumps(WEIGHTS), "holds a pickle"),
        (zipped("model/data.pkl", pickle.dumps({})), "holds a pickle"),
        (lying_npz(), "claims 4,000,000,000,000 bytes, but holds 12"),
        (save({"a": np.ones(1, np.float16)}).replace(b'"F16",', b'"BF16",').replace(b"} ", b"}", 1), "BF16"),
        (struct.pack("<2i", 3, 2**31 - 1), "2,147,483,647 values that layer 1 claims"),
        (course_bin(WEIGHTS) + bytes(4), "holds more than its counts claim"),
        (b"a: torch.Size([99999999999])\n1 2", ":1: a claims 99,999,999,999 values, but 2 follow"),
        (b"a: torch.Size([2])\n0,5 1,5", ":2: '0,5' is not a number"),
        (b"1 2\na: torch.Size([2])", ":1: expected a header"),
        (values_txt(WEIGHTS) * 2, ":13: conv1.weight is also at"),
        (b"<html>", "not a weights file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(read, content, cause):
    with pytest.raises(UserError, match=f"my-weights.*{cause}"):
        read(content)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (path := tmp_path / "huge").open("wb") as file:
        file.truncate(2**28 + 1)
    with pytest.raises(UserError, match="more than 256 MiB"):
        read_weights(path, SHAPES, "tiny")


def test_written_weights_read_back(tmp_path):
    path = tmp_path / "new/folder/tiny.safetensors"
    write_weights(path, WEIGHTS | {"fc1.weight": np.asfortranarray(DENSE)}, {"network": "tiny"})
    assert_same(read_weights(path, SHAPES, "tiny"))
    with safe_open(path, "np") as file:
        assert file.metadata() == {"network": "tiny"}


def test_a_failed_write_leaves_the_earlier_weights(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_weights(path := tmp_path / "tiny.safetensors", WEIGHTS, {})
    with pytest.raises(UserError, match=r"fc1\.bias is NaN"):
        write_weights(path, {"fc1.bias": BIAS * np.nan}, {})
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(UserError, match="No space left"):
        write_weights(path, {"fc1.bias": BIAS}, {})
    assert_same(read_weights(path, SHAPES, "tiny"))
    assert list(tmp_path.iterdir()) == [path]


def layers(*shapes_by_layer, conv_bias):
    shapes = {}
    for layer, shape in shapes_by_layer:
        shapes[f"{layer}.weight"] = shape
        if conv_bias or len(shape) == 2:
            shapes[f"{layer}.bias"] = shape[:1]
    return shapes


def test_the_real_course_bin(test_data):
    path = test_data / "lenet86/weights-86.bin"
    convs = [("conv1", (4, 1, 7, 7)), ("conv2", (16, 4, 7, 7))]
    weights = read_weights(path, layers(*convs, ("fc1", (32, 1296)), ("fc2", (10, 32)), conv_bias=False), "")
    assert weights["conv1.weight"].tobytes() == path.read_bytes()[8:][: 196 * 4]
    assert weights["fc2.bias"].tobytes() == path.read_bytes()[-44:-4]


def test_the_real_values_txt(test_data):
    convs = [("conv1", (6, 3, 5, 5)), ("conv2", (16, 6, 5, 5))]
    shapes = layers(*convs, ("fc1", (120, 400)), ("fc2", (84, 120)), ("fc3", (10, 84)), conv_bias=True)
    weights = read_weights(test_data / "lenet5/values.txt", shapes, "lenet5")
    assert weights["conv1.weight"][0, 0, 1, 0] == 0.10337522625923157
    assert weights["fc3.bias"][-1] == -0.23275069892406464


def test_the_real_npz(test_data):
    shapes = {"conv1.weight": (8, 1, 5, 5), "fc1.weight": (10, 1152)}
    weights = read_weights(test_data / "simple-cnn/initial-weights.npz", shapes, "simple-cnn")
    assert weights["conv1.weight"].max() == pytest.approx(1 / 25, rel=0.02)
