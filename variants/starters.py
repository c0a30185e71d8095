"""Working files for a user to start from."""

import json
import keyword
import re
from pathlib import Path

from variants.errors import UserError
from variants.header.text import HEADER, SUFFIX, read_text
from variants.header.variant import Variant

TEMPLATES = Path(__file__).parent / "templates"
HEADER_NAME = re.compile(r'"(\w+\.(?:cuh|toml)(?:\.j2)?)"')


def copy_variant(parent: Variant, target: Path) -> Path:
    """Writes a working copy of `parent`, for a user to change, and returns its path."""
    if not (name := SUFFIX.sub("", target.name)):
        raise UserError("Give the new variant a name, as in `new mine`.")
    path = target.with_name(name + (".cu.j2" if parent.path.suffix == ".j2" else ".cu"))
    lineage = {"idea": f"A copy of {parent.name}. Say here what you changed.", "parent": parent.name}

    def adopt(header: re.Match[str]) -> str:
        lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in lineage.items()]
        rest = re.sub(r"(?m)^[ \t]*(idea|parent)\s*=.*\n", "", header[1].lstrip())
        return f"/* kernellab\n{''.join(lines)}{rest}*/"

    _write_new(path, HEADER.sub(adopt, read_text(parent.path), count=1))
    for header in _private_headers(parent):
        if not (copy := path.with_name(header.name)).exists():
            _write_new(copy, read_text(header))
    return path


def _private_headers(variant: Variant) -> list[Path]:
    """Returns the files that a variant includes from its family. Only the ladder's keep their interface."""
    family, files = variant.path.parent, [variant.path]
    if family.name == "ladder" or family not in variant.operation.folders[1:]:
        return []
    for file in files:
        named = (family / name for name in dict.fromkeys(HEADER_NAME.findall(read_text(file))))
        files += [header for header in named if header.is_file() and header not in files]
    return files[1:]


def write_own_operation(target: Path) -> tuple[Path, Path]:
    """Writes an operation and a kernel for it, and returns their paths."""
    name = re.sub(r"(?i)\.(py|cu)$", "", target.name)
    paths = target.with_name(f"{name or '_'}.py"), target.with_name(f"{name or '_'}.cu")
    if not name.isidentifier() or keyword.iskeyword(name):
        raise UserError(
            f"{name!r} cannot name a function. Use letters, digits and _, as in `new my_norm.py`."
        )
    if taken := [path for path in paths if path.exists()]:
        raise UserError(f"{taken[0]} exists. Choose another name.")
    for path in paths:
        _write_new(path, (TEMPLATES / f"own{path.suffix}.txt").read_text().replace("NAME", name))
    return paths


def _write_new(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Choose another name.") from None
