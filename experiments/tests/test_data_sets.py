"""Data sets as users have them: formats, folders, ranges, and files that are not what they claim."""

import gzip
import pickle
import struct
import tracemalloc

import numpy as np
import pytest

from experiments.data import open_data_set
from variants import UserError

IMAGES, LABELS = "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"
PIXELS = np.random.default_rng(0).integers(0, 256, (7, 28, 28), np.uint8)
DIGITS = np.array([3, 1, 4, 1, 5, 9, 2], np.uint8)
RECORDS = np.column_stack([DIGITS, np.random.default_rng(1).integers(0, 256, (7, 3072), np.uint8)])


def idx(array, count=None):
    sizes = (len(array) if count is None else count, *array.shape[1:])
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *sizes) + array.tobytes()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)


def write_mnist(folder, count=7):
    write(folder / IMAGES, idx(PIXELS[:count]))
    write(folder / LABELS, idx(DIGITS[:count]))


def read_all(data):
    return next(data.batches(data.select(0, None), data.count))


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (IMAGES, LABELS),
        (f"{IMAGES}.gz", LABELS),
        ("t10k-images.idx3-ubyte", "t10k-labels.idx1-ubyte.gz"),
        (f"MNIST/raw/{IMAGES}.gz", f"MNIST/raw/{LABELS}.gz"),
        (f"archive/{IMAGES}/t10k-images.idx3-ubyte", f"archive/{LABELS}/t10k-labels.idx1-ubyte"),
    ],
)
def test_idx_layouts(tmp_path, images, labels):
    write(tmp_path / images, idx(PIXELS))
    write(tmp_path / labels, idx(DIGITS))
    data = open_data_set("mnist", "test", tmp_path)
    assert (data.count, data.image_shape, data.description) == (7, (1, 28, 28), str(tmp_path / images))
    batches = list(data.batches(data.select(1, 5), 2))
    assert [labels.tolist() for _, labels in batches] == [[1, 4], [1, 5], [9]]
    assert np.array_equal(np.concatenate([pixels for pixels, _ in batches]), PIXELS[1:6, None])


def test_a_file_that_a_browser_unpacked(tmp_path):
    write_mnist(tmp_path)
    (tmp_path / IMAGES).rename(tmp_path / f"{IMAGES}.gz")
    assert open_data_set("mnist", "test", tmp_path).count == 7


def test_the_courses_little_endian_files(tmp_path):
    pixels = (np.arange(2 * 86 * 86) % 251).astype(np.uint8)
    write(tmp_path / "t10k-86-images-idx3-ubyte", struct.pack("<4I", 0, 2, 86, 86) + pixels.tobytes())
    write(tmp_path / "t10k-86-labels-idx1-ubyte", struct.pack("<2I", 0, 2) + bytes([9, 2]))
    images, labels = read_all(open_data_set("fashion-mnist", "test", tmp_path))
    assert np.array_equal(images, pixels.reshape(2, 1, 86, 86))
    assert labels.tolist() == [9, 2]


def test_folder_names_tell_the_mnist_sets_apart(tmp_path):
    write_mnist(tmp_path / "FashionMNIST/raw", 2)
    with pytest.raises(UserError, match="Cannot find mnist's t10k-images"):
        open_data_set("mnist", "test", tmp_path)
    write_mnist(tmp_path / "MNIST/raw", 3)
    write_mnist(tmp_path / "KMNIST/raw", 4)
    assert [open_data_set(name, "test", tmp_path).count for name in ("fashion-mnist", "mnist")] == [2, 3]


def test_two_copies_are_not_guessed_between(tmp_path):
    write_mnist(tmp_path / "old")
    write_mnist(tmp_path / "new")
    with pytest.raises(UserError, match=r"Both .*new and .*old could be mnist"):
        open_data_set("mnist", "test", tmp_path)


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (IMAGES, idx(PIXELS)[:-1], "claims 7 images in its header, but holds only 6"),
        (IMAGES, idx(PIXELS, 2**32 - 1), "claims 4,294,967,295 images in its header, but holds only 7"),
        (IMAGES, idx(PIXELS, 6), "claims 6 images in its header, but holds more"),
        (IMAGES, idx(PIXELS)[:9], "cut short within its header"),
        (IMAGES, idx(PIXELS[:0]), "has no images"),
        (IMAGES, b"<!DOCTYPE html><title>404</title>", "not an IDX file of images"),
        (IMAGES, idx(PIXELS[:, :20]), "20×28, not 28×28"),
        (LABELS, idx(DIGITS[:6]), "has 7 images, but .* has 6 labels"),
        (LABELS, idx(DIGITS + 1), "gives image 5 the label 10"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_idx_files(tmp_path, suffix, name, content, cause):
    write_mnist(tmp_path)
    (tmp_path / name).unlink()
    write(tmp_path / (name + suffix), content)
    with pytest.raises(UserError, match=cause) as error:
        read_all(open_data_set("mnist", "test", tmp_path))
    assert str(tmp_path / name) in str(error.value)


def test_broken_gzip_is_refused_on_opening(tmp_path):
    write_mnist(tmp_path)
    packed = gzip.compress(idx(PIXELS))
    for content, cause in [(packed[:-100], "cut short"), (packed[:-8] + bytes(8), "damaged gzip")]:
        (tmp_path / IMAGES).write_bytes(content)
        with pytest.raises(UserError, match=f"{IMAGES} is .*{cause}"):
            open_data_set("mnist", "test", tmp_path)


def test_a_file_that_shrinks_after_opening(tmp_path):
    write_mnist(tmp_path)
    data = open_data_set("mnist", "test", tmp_path)
    write_mnist(tmp_path, 3)
    with pytest.raises(UserError, match=f"{IMAGES} is cut short"):
        read_all(data)


@pytest.mark.parametrize(
    ("offset", "count", "cause"),
    [
        (7, None, f"7 images in .*{IMAGES}, so --offset 7 is past the end"),
        (5, 3, f"7 images in .*{IMAGES}.* at most 2"),
        (-1, 1, "--offset is -1"),
        (0, 0, "--count is 0"),
    ],
)
def test_ranges_outside_the_set(tmp_path, offset, count, cause):
    write_mnist(tmp_path)
    with pytest.raises(UserError, match=cause):
        open_data_set("mnist", "test", tmp_path).select(offset, count)


def test_memory_follows_the_batch(tmp_path):
    count = 30_000
    write(tmp_path / f"{IMAGES}.gz", idx(np.zeros((count, 28, 28), np.uint8)))
    write(tmp_path / LABELS, idx(np.zeros(count, np.uint8)))
    tracemalloc.start()
    data = open_data_set("mnist", "test", tmp_path)
    seen = sum(len(labels) for _, labels in data.batches(range(count), 500))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seen == count
    assert peak < count * 28 * 28 / 4


def test_cifar_batches_run_across_the_files_that_exist(tmp_path):
    write(tmp_path / "cifar-10-batches-bin/data_batch_1.bin", RECORDS[:3].tobytes())
    write(tmp_path / "cifar-10-batches-bin/data_batch_4.bin.gz", RECORDS[3:].tobytes())
    data = open_data_set("cifar-10", "train", tmp_path)
    (pixels, labels), (_, last) = data.batches(data.select(2, None), 4)
    assert np.array_equal(pixels, RECORDS[2:6, 1:].reshape(4, 3, 32, 32))
    assert (labels.tolist(), last.tolist()) == ([4, 1, 5, 9], [2])
    assert data.description.endswith("data_batch_1.bin, data_batch_4.bin.gz")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("test_batch.bin", RECORDS.tobytes()[:-1], "test_batch.bin is cut short"),
        ("test_batch.bin", bytes([10]) * 3073, "test_batch.bin gives image 0 the label 10"),
        ("test_batch.bin", pickle.dumps({}), "Python version.* Use the binary version"),
        ("cifar-10-batches-py/test_batch", pickle.dumps({}), "Python version.* Use the binary version"),
        ("cifar-10-binary.tar.gz", b"", "still packed"),
        ("data_batch_1.bin", RECORDS.tobytes(), "Cannot find cifar-10's test_batch.bin"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_cifar_folders(tmp_path, name, content, cause):
    write(tmp_path / name, content)
    with pytest.raises(UserError, match=cause):
        read_all(open_data_set("cifar-10", "test", tmp_path))


@pytest.mark.parametrize(
    ("name", "folder", "count", "side", "first_labels"),
    [
        ("mnist", ".", 10_000, 28, [7, 2, 1, 0]),
        ("fashion-mnist", ".", 10_000, 28, [9, 2, 1, 1]),
        ("fashion-mnist", "lenet86", 100, 86, [9, 2, 1, 1]),
        ("cifar-10", ".", 1000, 32, [3, 8, 8, 0]),
    ],
)
def test_real_files(test_data, name, folder, count, side, first_labels):
    data = open_data_set(name, "test", test_data / folder)
    pixels, labels = next(data.batches(range(4), 4))
    assert (data.count, pixels.shape[2:], labels.tolist()) == (count, (side, side), first_labels)
