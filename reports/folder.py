"""A report's folder. A manifest says which files are ours, so that only those are ever removed."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from variants import UserError
from variants.files import check_output, write_output

MANIFEST = ".kernellab-report.json"


@contextmanager
def writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot write {error.filename or out}: {error.strerror}. Choose another folder with --out."
        ) from None


def prepare(out: Path) -> None:
    with writing(out):
        for name in ("figures", "tables"):
            (out / name).mkdir(parents=True, exist_ok=True)


def replace_files(out: Path, files: Mapping[str, bytes]) -> list[Path]:
    """Writes the files, and removes those of the last report that are left over, unless they were edited."""
    earlier = _read_manifest(out)
    for name in (MANIFEST, *files):
        check_output(out / name)
    with writing(out):
        for path in (*out.glob("figures/*"), *out.glob("tables/*"), *out.glob("diffs/*")):
            name = path.relative_to(out).as_posix()
            is_left_over = name in earlier and name not in files and path.is_file()
            if is_left_over and _digest(path.read_bytes()) == earlier[name]:
                path.unlink()
        manifest = {name: _digest(content) for name, content in files.items()}
        write_output(out / MANIFEST, json.dumps(manifest, indent=1).encode())
        for name, content in files.items():
            (out / name).parent.mkdir(exist_ok=True)
            write_output(out / name, content)
    return [out / name for name in files]


def _read_manifest(out: Path) -> dict[str, str]:
    try:
        manifest = json.loads((out / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return {}
    return manifest if isinstance(manifest, dict) else {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
