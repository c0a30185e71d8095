"""Finds a data set's files in a folder, however the user's download or archive laid them out."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from experiments.data.files import reading
from variants import UserError
from variants.errors import option

LEVELS = ("*", "*/*", "*/*/*")  # the folder itself, and two levels below it


def find_files(folder: Path, data_set: str, names: Collection[str]) -> dict[str, Path]:
    """Returns the `names` that exist, all from one folder, so that two copies are never mixed."""
    by_folder: dict[Path, dict[str, Path]] = defaultdict(dict)
    with reading(folder):
        for level in LEVELS:
            for path in sorted(folder.glob(level)):  # a plain file sorts before its gzipped twin
                if (name := _usual_name(path)) in names and path.is_file():
                    # Kaggle wraps each file in a folder of the same name.
                    wrapped = path.parent != folder and _usual_name(path.parent) == name
                    parent = path.parent.parent if wrapped else path.parent
                    by_folder[parent.relative_to(folder)].setdefault(name, path)

    def rank(parent: Path) -> tuple[bool, bool, int]:
        is_named = _letters(data_set) in map(_letters, parent.parts)
        return bool(parent.parts), not is_named, len(parent.parts)

    candidates = sorted(
        (parent for parent in by_folder if not _names_the_other_mnist(parent, data_set)), key=rank
    )
    if len(candidates) > 1 and rank(candidates[0]) == rank(candidates[1]):
        raise UserError(
            f"Both {folder / candidates[0]} and {folder / candidates[1]} could be {data_set}. "
            f"Give {option('data')} one of them."
        )
    return by_folder[candidates[0]] if candidates else {}


def _usual_name(path: Path) -> str:
    return path.name.lower().removesuffix(".gz").replace(".idx", "-idx")


def _names_the_other_mnist(parent: Path, data_set: str) -> bool:
    """MNIST and Fashion-MNIST have the same file names, so only their folders tell them apart."""
    words = str(parent).lower()
    named = "fashion-mnist" if "fashion" in words else "mnist" if "mnist" in words else data_set
    return named != data_set


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
