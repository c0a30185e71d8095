"""Finding variants: the built-in ones by name, and a user's own by path."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from variants import function
from variants.borrowing import borrowed
from variants.course import is_course_file, read_course_file
from variants.errors import UserError, option, suggestion
from variants.header.reading import read_variant
from variants.header.text import HEADER, SUFFIX, is_file
from variants.header.variant import Variant
from variants.headerless import body_of, read_source
from variants.model.operation import Operation
from variants.model.operations import OPERATIONS, known_operation
from variants.solution import entry_in, read_solution

NUMBER = re.compile(r"^\d_")  # orders the files of a family, and is no part of a variant's name


@cache
def built_in_variants(op: str) -> tuple[Variant, ...]:
    """Returns an operation's variants, each after its parent, and the longest line in fp32 first."""
    op = known_operation(op).name if op.isidentifier() else op
    return _in_reading_order([_built_in(op, name) for name in _built_in_files(op)])


@cache
def _built_in_files(op: str) -> dict[str, Path]:
    if op not in OPERATIONS:
        return {}
    paths = [path for folder in OPERATIONS[op].folders for path in _cuda_files(folder)]
    own = {NUMBER.sub("", SUFFIX.sub("", path.name)): path.resolve() for path in paths}
    lent = _built_in_files(OPERATIONS[op].borrows)
    return dict(sorted((lent | own).items()))


@cache
def _built_in(op: str, name: str) -> Variant:
    operation, path = OPERATIONS[op], _built_in_files(op)[name]
    if path.is_relative_to(operation.folder.resolve()):
        return read_variant(path, name, is_built_in=True)
    return borrowed(_built_in(operation.borrows, name), operation)


def _as_variant_of(operation: Operation, variant: Variant) -> Variant:
    """Borrows a user's variant, if it is of an operation that this one borrows from."""
    if variant.op == operation.name or not operation.borrows:
        return variant
    lender = _as_variant_of(OPERATIONS[operation.borrows], variant)
    return borrowed(lender, operation) if lender.op == operation.borrows else variant


def _in_reading_order(variants: Sequence[Variant]) -> tuple[Variant, ...]:
    names = {variant.name for variant in variants}

    def children(parent: str | None) -> list[Variant]:
        return [v for v in variants if (v.parent if v.parent in names else None) == parent]

    def generations(variant: Variant) -> int:
        return ("fp32" in variant.precisions) + max(map(generations, children(variant.name)), default=0)

    def descendants(parent: str | None) -> list[Variant]:
        ordered = sorted(children(parent), key=generations, reverse=True)
        return [variant for child in ordered for variant in (child, *descendants(child.name))]

    return tuple(dict.fromkeys([*descendants(None), *variants]))  # with any that are their own ancestors


def has_kernels(op: str, precision: str) -> bool:
    return any(precision in variant.precisions for variant in built_in_variants(op))


def variants_of(operation: Operation) -> tuple[Variant, ...]:
    """Returns the built-in variants or, for `name.py`, the files beside it and in `name/` that name it."""
    if not operation.path:
        return built_in_variants(operation.name)
    names_it = re.compile(rf"""^\s*op\s*=\s*["'](\.\.?/)?{re.escape(operation.name)}["']""", re.MULTILINE)
    paths = [*_cuda_files(operation.path.parent), *_cuda_files(operation.folder)]
    return _in_reading_order(
        [load_variant(p, operation) for p in paths if names_it.search(p.read_text("utf-8", "replace"))]
    )


def _cuda_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if SUFFIX.search(path.name))


def load_variant(name_or_path: str | Path, op: str | Operation = "conv") -> Variant:
    """Returns the built-in variant of `op` with this name, or the variant in this file.

    Given an operation, and not its name, the file must be of that operation, and no Python file is run.
    """
    wanted = op if isinstance(op, Operation) else known_operation(op)
    may_run, op = isinstance(op, str), wanted.name
    built_in = _built_in_files(op)
    if name_or_path in built_in:
        return _built_in(op, str(name_or_path))
    path = Path(name_or_path).expanduser()
    if not is_file(path):
        raise UserError(_not_found(path, op))
    path, name = path.resolve(), SUFFIX.sub("", path.name)
    if built_in.get(NUMBER.sub("", name)) == path:
        return _built_in(op, NUMBER.sub("", name))
    if path.suffix == ".py":
        raise UserError(f"{path.name} is Python. Give its function to kernellab.check or kernellab.sweep.")
    if is_course_file(path):
        file = read_course_file(path)
        return replace(file, name=f"{name} (own)") if file.name in built_in else file
    if path.name.endswith(function.SUFFIX):
        return function.read_function(path, wanted)
    if not HEADER.search(read_source(path)) and entry_in(body_of(path)):
        return read_solution(path, f"{name} (own)" if name in built_in else name, wanted)
    variant = _as_variant_of(wanted, read_variant(path, name, False, wanted, may_run))
    is_taken = name in _built_in_files(variant.operation.name)
    return replace(variant, name=f"{name} (own)") if is_taken else variant


def parent_of(variant: Variant, known: Sequence[Variant] = ()) -> Variant | None:
    """Returns the variant that its header names: a known one, a built-in one, or a file beside it."""
    name = SUFFIX.sub("", variant.parent or "")
    if found := next((v for v in (*known, *built_in_variants(variant.op)) if v.name == name), None):
        return found
    for path in _cuda_files(variant.path.parent):
        if SUFFIX.sub("", path.name) == name:
            with suppress(UserError):  # a parent that no longer loads is no baseline
                return load_variant(path, variant.operation)
    return None


def _not_found(path: Path, op: str) -> str:
    names = [variant.name for variant in built_in_variants(op)]
    if path.suffix or len(path.parts) > 1:
        others = f" or one of {', '.join(names)}" if names else ""
        return f"There is no file {path}. Give a .cu file{others}."
    for other in OPERATIONS:
        if other != op and path.name in _built_in_files(other):
            return (
                f"{path.name} is a {other} variant. Give a {other} layer or, to `new`, {option('op', other)}."
            )
    own_files = [file.name for file in _cuda_files(Path())]
    return f"Unknown variant {path.name!r}. {suggestion(path.name, [*names, *own_files])}"
