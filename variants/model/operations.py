"""Finding operations: a built-in one is the folder of its name, and a user's own is a Python file."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tokenize import open as open_source

from variants.errors import UserError, blaming_own_code, suggestion
from variants.files import as_input
from variants.model.fingerprint import file_summary, files_read
from variants.model.operation import OWN, ROOT, Operation
from variants.model.siblings import importing_from


class _BuiltIn(Mapping[str, Operation]):
    """Imports an operation when it is first asked for."""

    def __init__(self) -> None:
        files = (file for depth in ("*", "*/*") for file in sorted(ROOT.glob(f"{depth}/__init__.py")))
        self._modules = {
            file.parent.name: ".".join(file.parent.relative_to(ROOT.parent).parts)
            for file in files
            if not any(file.parent.glob("*/__init__.py")) and any(file.parent.rglob("*.cu*"))
        }

    def __getitem__(self, name: str) -> Operation:
        found: Operation = getattr(import_module(self._modules[name]), name)
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __len__(self) -> int:
        return len(self._modules)


OPERATIONS: Mapping[str, Operation] = _BuiltIn()
_loaded: dict[tuple[Path, str], tuple[Operation, dict[Path, str]]] = {}  # with the files imported


def find_operation(name: str | Operation, beside: Path = Path()) -> Operation:
    """Finds an operation by a built-in name, a path, or the name of a function of this process."""
    if isinstance(name, Operation):
        return name
    if (name := name.strip()).lower() in OPERATIONS:
        return OPERATIONS[name.lower()]
    if name.lower().endswith(".py") and (path := beside / Path(name).expanduser()).is_file():
        with blaming_own_code("The operation cannot be read", path), open_source(as_input(path)) as file:
            loaded = _load(path.resolve(), file.read())
        OWN[loaded.name] = loaded
        return loaded
    if found := OWN.get(f"{name.removesuffix('()')}()"):
        return found
    if name.lower().endswith(".py"):
        raise UserError(
            f"There is no file {beside / name}. `new NAME --op own` writes an operation to start from."
        )
    raise UserError(f"Unknown operation {name!r}. {suggestion(name, OPERATIONS)} Your own is a .py file.")


def loaded_operation(name: str) -> Operation | None:
    """Returns the built-in operation of this name, or the user's own if this process has been given it."""
    if own := OWN.get(name):
        return find_operation(str(own.path)) if own.path and own.path.exists() else own
    return OPERATIONS.get(name)


def known_operation(name: str) -> Operation:
    """Prefers a loaded operation to a file of the same name in this folder."""
    return loaded_operation(name) or find_operation(name)


def _load(path: Path, text: str) -> Operation:
    """The file is run again only if it, or something that its operation uses, has changed."""
    known = _loaded.get((path, text))
    if not known or known[1] != _stamp(known[1]):
        with importing_from(path.parent) as siblings:
            operation = _run(path, text)
        known = _loaded[path, text] = operation, _stamp([*siblings, *files_read(operation.function)])
    return known[0]


def _stamp(files: Iterable[Path]) -> dict[Path, str]:
    return {file: file_summary(file) if file.exists() else "" for file in files}


def _run(path: Path, text: str) -> Operation:
    names = {"__name__": path.stem, "__file__": str(path)}
    exec(compile(text, path, "exec"), names)
    found = {n: v for n, v in names.items() if isinstance(v, Operation) and v.function.__globals__ is names}
    if path.stem not in found and len(found) != 1:
        fix = f"Name one of them {path.stem}." if found else "Put @operation(...) above a NumPy function."
        raise UserError(f"{path} defines {len(found)} operations. {fix}")
    return replace(found.get(path.stem) or next(iter(found.values())), path=path)
