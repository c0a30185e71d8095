"""The three data sets: their classes, and the files that make up each split."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from experiments.data.cifar import open_cifar, pickle_refusal
from experiments.data.data_set import DataSet
from experiments.data.download import cached_files
from experiments.data.folders import find_files
from experiments.data.idx import open_idx
from experiments.data.publishers import CIFAR_BATCHES
from variants import UserError
from variants.errors import option, suggestion

CLASS_NAMES: Mapping[str, tuple[str, ...]] = {
    "mnist": tuple("0123456789"),
    "fashion-mnist": (
        "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
        "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot",
    ),
    "cifar-10": ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"),
}  # fmt: skip
IDX_PREFIXES = {"test": "t10k", "train": "train"}
IDX_SIDES = {"mnist": (28,), "fashion-mnist": (28, 86)}
FIRST_TEST_LABELS = {(7, 2, 1, 0, 4, 1, 4, 9): "mnist", (9, 2, 1, 1, 6, 1, 4, 6): "fashion-mnist"}


def open_data_set(name: str, split: str, folder: Path | None = None) -> DataSet:
    """Without a folder, the files come from the user's cache, and are downloaded the first time."""
    if name not in CLASS_NAMES:
        raise UserError(f"Unknown data set {name}. {suggestion(name, CLASS_NAMES)}")
    if folder and not (folder := folder.expanduser()).is_dir():
        cause = "is a file" if folder.exists() else "does not exist"
        raise UserError(f"{folder} {cause}. Give {option('data')} the folder that holds {name}.")
    if name == "cifar-10":
        batches = CIFAR_BATCHES[split]
        return open_cifar(_cifar_files(folder, batches) if folder else cached_files(name, batches))
    prefix = IDX_PREFIXES[split]
    images, labels = _idx_files(folder, name, prefix) if folder else cached_files(name, _idx_names(prefix))
    return open_idx(images, labels, IDX_SIDES[name])


def recognised(test_set: DataSet) -> str | None:
    """Returns which of the two MNIST sets this is, since their files have the same names and sizes."""
    ((_, labels),) = test_set.batches(range(min(8, test_set.count)), 8)
    return FIRST_TEST_LABELS.get(tuple(labels.tolist()))


def _idx_names(prefix: str) -> list[str]:
    return [f"{prefix}-images-idx3-ubyte", f"{prefix}-labels-idx1-ubyte"]


def _idx_files(folder: Path, data_set: str, prefix: str) -> list[Path]:
    usual = _idx_names(prefix)
    enlarged = _idx_names(f"{prefix}-86") if 86 in IDX_SIDES[data_set] else []
    found = find_files(folder, data_set, usual + enlarged)
    pair = max(usual, enlarged, key=lambda names: len(found.keys() & names))
    if missing := [name for name in pair if name not in found]:
        raise _not_found(folder, data_set, " and ".join(missing))
    return [found[name] for name in pair]


def _cifar_files(folder: Path, batches: Sequence[str]) -> list[Path]:
    """Any of the training batches will do."""
    if found := find_files(folder, "cifar-10", batches):
        return [found[name] for name in batches if name in found]
    for archive in find_files(folder, "cifar-10", ["cifar-10-binary.tar"]).values():
        raise UserError(f"{archive} is still packed. Unpack it there with tar -xf {archive.name}.")
    pickles = [name.removesuffix(".bin") for name in batches] + ["cifar-10-python.tar"]
    for pickle in find_files(folder, "cifar-10", pickles).values():
        raise pickle_refusal(pickle)
    raise _not_found(folder, "cifar-10", batches[0])


def _not_found(folder: Path, data_set: str, names: str) -> UserError:
    return UserError(
        f"Cannot find {data_set}'s {names} in {folder}, gzipped or not. "
        f"Give {option('data')} the right folder, or leave it out to download the data set."
    )
