"""Lets a user's operation import the modules beside its file, as when Python runs that file."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from variants.model.fingerprint import is_users_own


@contextmanager
def importing_from(folder: Path) -> Iterator[list[Path]]:
    """Yields a list that ends up with the files that were imported from the folder.

    They are then forgotten, since they may be edited, and another operation may have modules of those names.
    """
    files, before = list[Path](), set(sys.modules)
    sys.path.insert(0, str(folder))
    # Cached bytecode would miss an edit that is made within a second.
    wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield files
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = wrote_bytecode
        for name in set(sys.modules) - before:
            if file := _file_below(folder, sys.modules[name]):
                files.append(file)
                del sys.modules[name]


def _file_below(folder: Path, module: ModuleType) -> Path | None:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) and is_users_own(module) else None
    return Path(file) if file and Path(file).is_relative_to(folder) else None
