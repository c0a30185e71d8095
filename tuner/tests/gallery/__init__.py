"""Correct kernels in the style of a course, and a way to edit a copy of one."""

import shutil
from pathlib import Path

FOLDER = Path(__file__).parent
LAYER = "conv:C=2,H=20,W=20,M=3,K=5"


def edited(folder, edits=(), base="plain.cu", file=None):
    """Copies the kernels to `folder` and edits one. Returns the base's path, and where the first edit is."""
    for kernel in FOLDER.glob("*.cu*"):
        shutil.copy(kernel, folder)
    path, place = folder / (file or base), ""
    text = path.read_text()
    for old, new in edits:
        assert text.count(old) == 1, f"{old!r} must occur once in {path.name}"
        line = text.count("\n", 0, text.index(old)) + 1
        place = place or f"{path.name}:{line}"
        text = text.replace(old, new)
    path.write_text(text)
    return folder / base, place
