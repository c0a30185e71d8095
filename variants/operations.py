"""Finding operations: each is the folder of its name, whose `__init__.py` defines it."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path

from variants.errors import UserError, suggestion
from variants.operation import Operation

ROOT = Path(__file__).parent


class _BuiltIn(Mapping[str, Operation]):
    """Imports an operation when it is first asked for."""

    def __init__(self) -> None:
        # A folder with kernels in it; those that others only group, such as training/, have none.
        folders = [
            file.parent for depth in ("*", "*/*") for file in sorted(ROOT.glob(f"{depth}/__init__.py"))
        ]
        self._modules = {
            folder.name: ".".join(folder.relative_to(ROOT.parent).parts)
            for folder in folders
            if any(folder.glob("*.cu*"))
        }

    def __getitem__(self, name: str) -> Operation:
        found: Operation = getattr(import_module(self._modules[name]), name)
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __len__(self) -> int:
        return len(self._modules)


OPERATIONS: Mapping[str, Operation] = _BuiltIn()


def find_operation(name: str) -> Operation:
    if name not in OPERATIONS:
        raise UserError(f"Unknown operation {name!r}. {suggestion(name, OPERATIONS)}")
    return OPERATIONS[name]
