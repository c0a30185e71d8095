"""A user's operation as a record describes it, so that reading results never runs the user's Python."""

import ast
import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from variants.errors import UserError, option
from variants.model.operation import Operation
from variants.model.precision import DTYPES
from variants.model.shape import parse_assignments
from variants.model.tensor import Tensor

UNKNOWN = "unknown"  # the fingerprint of an operation whose files are gone or have changed
ROLES = ("outputs", "inputs", "weights")
PLAIN_FIELDS = (
    *("sizes", "scalars", "defaults", "options", "flags", "features", "pairs", "derived", "requires"),
    *("dtypes", "layouts", "products", "work", "unread", "tolerance"),
)


@dataclass(frozen=True, eq=False)
class Described(Operation):
    """Has an operation's sizes, tensors and work, but not its reference."""

    origin: tuple[str, str] = ("", "")  # the name and the description that it was made from

    def __reduce__(self) -> tuple[Any, ...]:
        return _described, self.origin


def describe(operation: Operation, folder: Path) -> dict[str, Any]:
    """Returns what a record stores of a user's operation. Its file is given relative to `folder`."""
    values = {name: getattr(operation, name) for name in PLAIN_FIELDS}
    for role in ROLES:
        values[role] = {
            name: {"dtype": tensor.dtype, "only_if": tensor.only_if, **tensor.axes}
            for name, tensor in getattr(operation, role).items()
        }
    values["fingerprint"] = operation.fingerprint
    if operation.path:
        values["file"] = os.path.relpath(operation.path, folder)
        values["files_hash"] = files_hash(operation.path)
    plain: dict[str, Any] = json.loads(json.dumps(values, default=lambda number: number.item()))
    return plain


def described(layer: str, description: Mapping[str, Any], folder: Path) -> Operation:
    """Returns the operation of a record. It keeps its fingerprint while its files are unchanged."""
    name, _, rest = layer.partition(":")
    values = dict(description)
    if not values:  # only the layer's own sizes are known
        sizes = [size for size in parse_assignments(rest, layer) if size not in ("DTYPE", "LAYOUT")]
        values = {"sizes": sizes, "defaults": {"B": 1}, "outputs": {"y": {}}, "work": 0}
        values["dtypes"] = list(DTYPES)
    elif "file" in values and files_hash(folder / str(values["file"])) != values.get("files_hash"):
        values.pop("fingerprint", None)
    return _described(name, json.dumps(values))


@cache
def _described(name: str, text: str) -> Operation:
    def reference() -> NoReturn:
        raise UserError(f"Only the records of {name} were read. To run it, give it as {option('layer')}.")

    values = json.loads(text)
    fields = {key: values[key] for key in PLAIN_FIELDS if key in values}
    try:
        for role in ROLES:
            fields[role] = {key: Tensor(**tensor) for key, tensor in values.get(role, {}).items()}
        operation = Described(reference, **fields, max_terms=float("inf"), origin=(name, text))
    except (TypeError, AttributeError):
        raise UserError(f"A record's description of {name} is damaged. Delete the record.") from None
    vars(operation).update(name=name, is_built_in=False, fingerprint=values.get("fingerprint", UNKNOWN))
    return operation


def files_hash(path: Path) -> str:
    """Returns a hash of the syntax of a file and of the modules beside it that it imports."""
    trees: dict[Path, str] = {}
    waiting = [path]
    while waiting:
        file = waiting.pop()
        if file not in trees and file.is_file():
            trees[file], modules = _parsed(file.read_bytes())
            waiting += [path.parent / f"{name}{end}" for name in modules for end in (".py", "/__init__.py")]
    return hashlib.sha256(repr(sorted(trees.values())).encode()).hexdigest()[:16]


@cache
def _parsed(source: bytes) -> tuple[str, list[str]]:
    """Returns the code without comments, and the paths of the modules that it may import."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return "", []
    modules = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return ast.unparse(tree), [name.replace(".", "/") for name in modules]
