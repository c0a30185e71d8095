"""A folder of outputs. A manifest says what was written, so that nothing a user has edited is ever lost."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from variants import UserError
from variants.errors import option
from variants.files import check_output, write_output

MANIFEST = ".kernellab-report.json"
EDITED = "edited"


class Written(NamedTuple):
    files: list[Path]
    set_aside: list[Path]  # where edited files went that were in the way


@contextmanager
def writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = f"Choose another folder with {option('out')}."
        raise UserError(f"Cannot write {error.filename or out}: {error.strerror}. {advice}") from None


def prepare(out: Path) -> None:
    with writing(out):
        for name in ("figures", "tables"):
            (out / name).mkdir(parents=True, exist_ok=True)


def replace_files(out: Path, files: Mapping[str, bytes], must_go: Sequence[Path] = ()) -> Written:
    """Writes the files, and removes those of the last run that are left over, unless they were edited.

    An edited file stays while there is nothing new to put in its place. Then, or if it is one that `must_go`,
    it moves to the folder `edited`.
    """
    earlier, manifest = _read_manifest(out), {name: _digest(content) for name, content in files.items()}
    for name in (MANIFEST, *files):
        check_output(out / name)
    set_aside = []
    with writing(out):
        for path in sorted(path for path in out.rglob("*") if path.is_file()):
            name = path.relative_to(out).as_posix()
            if name not in earlier and name not in files and path not in must_go:
                continue
            if _digest(path.read_bytes()) in (earlier.get(name), manifest.get(name)):
                if name not in files:
                    path.unlink()
            elif manifest[name] != earlier.get(name) if name in files else path in must_go:
                set_aside.append(_set_aside(path, out / EDITED / name))
        for name, content in files.items():
            if manifest[name] != earlier.get(name) or not (out / name).exists():
                write_output(out / name, content)
        write_output(out / MANIFEST, json.dumps(manifest, indent=1).encode())
    return Written([out / name for name in files], set_aside)


def _set_aside(path: Path, wanted: Path) -> Path:
    wanted.parent.mkdir(parents=True, exist_ok=True)
    names = (wanted.with_stem(f"{wanted.stem}-{number}") if number > 1 else wanted for number in count(1))
    return path.replace(next(name for name in names if not name.exists()))


def _read_manifest(out: Path) -> dict[str, str]:
    try:
        manifest = json.loads((out / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return {}
    return manifest if isinstance(manifest, dict) else {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
