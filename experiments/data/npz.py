"""NumPy's `.npz`: a zip file of arrays. `np.load` would allocate whatever their headers claim."""

import zlib
from io import BytesIO
from math import prod
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy

from experiments.data.files import MAX_LOADED_BYTES, check_limit
from variants import UserError
from variants.model.operation import Array

DAMAGE = (BadZipFile, zlib.error, EOFError, OSError, RuntimeError, SyntaxError, TokenError, ValueError)


def read_npz(path: Path, content: bytes) -> dict[str, Array]:
    try:
        with ZipFile(BytesIO(content)) as archive:
            names = archive.namelist()
            if any(name.endswith(".pkl") for name in names):
                raise pickle_refusal(path)
            check_limit(path, sum(member.file_size for member in archive.infolist()), MAX_LOADED_BYTES)
            if not all(name.endswith(".npy") for name in names):
                raise UserError(f"{path} is a zip file, but not NumPy's .npz. Unpack the weights from it.")
            return {name.removesuffix(".npy"): _array(path, name, archive.read(name)) for name in names}
    except DAMAGE:
        raise UserError(f"{path} is cut short or damaged. Copy or save it again.") from None


def pickle_refusal(path: Path) -> UserError:
    return UserError(
        f"{path} holds a pickle, which can run code, and is never read. "
        "Save each tensor under its own name, as safetensors or with np.savez(file, **tensors)."
    )


def _array(path: Path, name: str, content: bytes) -> Array:
    file = BytesIO(content)
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(file)
    if dtype.hasobject:
        raise pickle_refusal(path)
    claimed, held = prod(shape) * dtype.itemsize, len(content) - file.tell()
    if claimed != held:
        raise UserError(f"{path}: {name} claims {claimed:,} bytes, but holds {held:,}. Save it again.")
    return np.frombuffer(content, dtype, offset=file.tell()).reshape(shape, order="F" if is_fortran else "C")
