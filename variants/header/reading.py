"""Reading a variant's TOML header. Every complaint names the file, the key and the fix."""

import math
import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from variants.errors import UserError
from variants.expression import FUNCTIONS, Expression
from variants.header import tensor_map
from variants.header.table import KEYS, TOP_KEYS, Table
from variants.header.tensor_map import TensorMapRecipe
from variants.header.text import HEADER, Body, find_file, read_text, without_header
from variants.header.tokens import tokens
from variants.header.variant import (
    MACHINE_NAMES,
    RECTANGULAR,
    REUSABLE_NAMES,
    ArgumentRecipe,
    LaunchRecipe,
    Variant,
    Workspace,
)
from variants.model.operation import Operation
from variants.model.operations import OPERATIONS, find_operation
from variants.model.precision import DTYPES, INTEGERS, PRECISIONS
from variants.space import Value

IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
C_TOKENS = re.compile(r"[\w :<>,.+*()-]+", re.ASCII)  # a kernel's name, or a parameter's value
NOT_FOR_KERNELS = re.compile(r"-(I|O\d|-?std|-?arch|gencode|Xcompiler|lineinfo|g$|fopenmp)")  # nvcc's options
LAUNCH_KEYS = ("kernel", "args", "block", "grid", "shared", "constants", "clear", "only_if")
ROLES = ("output", "input", "weight", "scratch")
ALGORITHMS = ("direct", "fast")
MAX_PARAMS = 64
MAX_VALUES = 10_000
MAX_DERIVED = 200
INCLUDE_FOLDER = Path(__file__).parents[1] / "include"
LIBRARY = (INCLUDE_FOLDER, INCLUDE_FOLDER / "gemm", INCLUDE_FOLDER / "network")
IMPLIED_BY_USE = ("BIAS", "RELU")  # in a header without `supports`


def read_variant(
    path: Path, name: str, is_built_in: bool, wanted: Operation | None = None, may_run: bool = True
) -> Variant:
    """`wanted` stands in for an operation of the same name, if it was defined in a notebook or a script.

    Unless `may_run` is set, the variant must be of that operation, and the file that it names is not run.
    """
    text = read_text(path)
    header = HEADER.search(text)
    if header is None:
        raise UserError(
            f"{path} has no header. Begin it with /* kernellab ... */; `new NAME` writes an example."
        )
    lines_above = "\n" * text.count("\n", 0, header.start(1))
    values = _parse(path, lines_above + header[1])
    folders = _operation(path, values, wanted, may_run).folders if "op" in values else []
    table = _with_included(path, values, folders)
    reader = _Reader(path, table, _operation(path, table, wanted, may_run))
    return reader.variant(name, is_built_in, without_header(text))


def _operation(path: Path, values: Mapping[str, Any], wanted: Operation | None, may_run: bool) -> Operation:
    name = Table(str(path), values, KEYS).get("op", str)
    if wanted and _stem(name) == _stem(wanted.name) and not (may_run and (wanted.is_built_in or wanted.path)):
        return wanted
    if not may_run and name not in OPERATIONS:
        raise UserError(f"{path} is now a variant of {name}.")
    try:
        return find_operation(name, path.parent)
    except UserError as error:
        raise UserError(f"{path}, in `op`: {error}") from None


def _stem(name: str) -> str:
    return Path(name.strip().removesuffix("()")).stem.lower()


def _parse(path: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f'{path}: the header is not TOML: {error}. Lines look like key = "text".') from None


def _with_included(path: Path, values: dict[str, Any], own_folders: list[Path]) -> dict[str, Any]:
    """Puts the headers that `include` names before this one: tables merge, and lists grow."""
    top = Table(str(path), values, KEYS)
    parts = []
    for name in map(str, top.listed("include", [])):
        file = find_file(name, [path.parent, *own_folders, *LIBRARY])
        if file is None:
            raise top.error("include", f"names {name}, which is not there. Put it beside the variant.")
        text = read_text(file)
        header = HEADER.search(text)
        parts.append(_parse(file, header[1] if header else text))
    merged: dict[str, Any] = {}
    for key, value in (item for part in (*parts, values) for item in part.items()):
        if isinstance(value, dict | list) and isinstance(merged.get(key), type(value)):
            value = merged[key] | value if isinstance(value, dict) else merged[key] + value
        merged[key] = value
    return merged


def _fits_a_define(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, Value) and bool(C_TOKENS.fullmatch(str(value)))


class _Reader:
    def __init__(self, path: Path, values: Mapping[str, Any], operation: Operation) -> None:
        self.path = path
        self.top = Table(str(path), values, KEYS)
        self.operation = operation
        self.supports = self._supports()
        pairs = operation.pairs if RECTANGULAR in self.supports else ()
        self.given = [name for name in (*operation.names, *MACHINE_NAMES) if name not in pairs]
        self.names = [*self.given, *operation.scalars]
        self.roles: dict[str, str] = {name: role for name, (role, _) in operation.declared.items()}
        self.reusable = self._reusable()
        self.maps: dict[str, TensorMapRecipe] = {}
        self.mentioned: set[str] = set()

    def variant(self, name: str, is_built_in: bool, code: str) -> Variant:
        top = self.top
        params = self._params()
        derived = {}
        for key, value in self._section("derived", MAX_DERIVED).values.items():
            derived[key] = self._expression(top, f"derived.{key}", value)
            self.names.append(self._new_name("derived", key))
        workspaces = {key: self._workspace(key) for key in self._section("workspace", MAX_PARAMS).values}
        self.maps = {key: self._tensor_map(key) for key in self._section("tensor_map", MAX_PARAMS).values}
        prepare = self._launches("prepare", ("weight", "scratch"))
        for recipe in prepare:
            self.roles.update({arg: "weight" for arg in recipe.args if isinstance(arg, str)})
        launches = self._launches("launch", ROLES)
        if "host" in top.values or "args" in top.values:
            launches = [self._host_call(others=[*prepare, *launches])]
        if not launches:
            raise top.error("launch", "is missing. Add [[launch]] with kernel, args, block and grid.")
        when = [self._expression(top, "when", value) for value in top.listed("when", [])]
        define = top.chosen("define", top.listed("define", []), self.given)
        loads = Table(f"{self.path}, [loads]", top.get("loads", dict, {}), ("global", "shared"))
        coarsening, saving = (
            self._expression(top, key, top.values[key]) if key in top.values else None
            for key in ("coarsening", "saving")
        )
        options = list(map(str, top.listed("compiler_options", [])))
        searched = [self.path.parent / each[2:].strip() for each in options if each.startswith("-I")]
        if "supports" not in top.values:
            used = self.mentioned.union(define, tokens(code))
            self.supports = used.intersection(IMPLIED_BY_USE, self.operation.flags)
        return Variant(
            name=name,
            path=self.path,
            is_built_in=is_built_in,
            operation=self.operation,
            idea=top.get("idea", str, ""),
            is_direct=top.choices("algorithm", ALGORITHMS, "direct") == ["direct"],
            parent=top.get("parent", str, "") or None,
            precisions=top.choices("precision", PRECISIONS, "fp32"),
            dtypes=top.choices("dtype", self.operation.dtypes, "float32"),
            layouts=top.choices("layout", self.operation.layouts, "nchw"),
            supports=frozenset(self.supports),
            params=params,
            define=define,
            derived=derived,
            when=when,
            workspaces=workspaces,
            prepare=prepare,
            launches=launches,
            coarsening=coarsening,
            saving=saving,
            loads={key: self._expression(loads, key, value) for key, value in loads.values.items()},
            body=Body(self.path, code, [*self.operation.folders, *LIBRARY], searched=searched),
            compiler_options=[each for each in options if not NOT_FOR_KERNELS.match(each)],
            skips_host_code=bool(top.values.get("skip_host_code")),
        )

    def _supports(self) -> set[str]:
        operation = self.operation
        groups = {RECTANGULAR: operation.pairs, "epilogue": operation.flags}
        known = [name for name, members in groups.items() if members]
        declared = set(self.top.choices("supports", [*known, *operation.features]))
        return declared.union(operation.flags) if "epilogue" in declared else declared

    def _reusable(self) -> set[str]:
        """Returns the names that it may redefine: those of what it does not support, as a new option is."""
        operation = self.operation
        basic = {"B", *operation.sizes, *operation.options} - set(operation.features)
        always = {name for name, (_, tensor) in operation.declared.items() if tensor.only_if == 1}
        taken = basic | always | self.supports | set(IMPLIED_BY_USE)
        if self.supports:
            taken.update(operation.derived, operation.declared)
        if RECTANGULAR in self.supports:
            taken.update(side for name in operation.pairs for side in operation.sides(name))
        return {*operation.names, *operation.declared, *REUSABLE_NAMES} - taken

    def _workspace(self, name: str) -> Workspace:
        value = self.top.values["workspace"][name]
        values = value if isinstance(value, dict) else {"size": value}
        table = Table(f"{self.path}, [workspace] {name}", values, ("size", "dtype", "zeroed"))
        size = self._expression(self.top, f"workspace.{name}", values.get("size"))
        self.roles[self._new_name("workspace", name)] = "scratch"
        dtype = next(iter(table.choices("dtype", [*DTYPES, *INTEGERS])), None)
        return Workspace(size, dtype, bool(values.get("zeroed")))

    def _tensor_map(self, name: str) -> TensorMapRecipe:
        place = f"{self.path}, [tensor_map.{self._new_name('tensor_map', name)}]"
        table = Table(place, self._section("tensor_map", MAX_PARAMS).get(name, dict), tensor_map.KEYS)
        entries = {
            key: [self._expression(table, key, value) for value in table.listed(key, [])]
            for key in tensor_map.KEYS[1:]
        }
        if missing := [key for key in ("sizes", "box") if not entries[key]]:
            raise table.error(missing[0], "is missing. Add it, from the innermost axis outwards.")
        return TensorMapRecipe(place, table.chosen("of", [table.get("of", str)], self.roles)[0], entries)

    def _section(self, key: str, most: int) -> Table:
        """Returns a table of the user's own names. A header's key in it is refused as misplaced."""
        given = self.top.get(key, dict, {})
        if len(given) > most:
            raise self.top.error(key, f"has {len(given)} entries. The limit is {most}.")
        return Table(f"{self.path}, [{key}]", given, given.keys() - set(TOP_KEYS))

    def _params(self) -> dict[str, tuple[Value, ...]]:
        table = self._section("params", MAX_PARAMS)
        params = {}
        for name in table.values:
            values = table.listed(name)
            if not all(map(_fits_a_define, values)) or not 1 <= len(values) <= MAX_VALUES:
                raise table.error(name, f"must list 1 to {MAX_VALUES:,} numbers or names, like [8, 16, 32].")
            params[name] = tuple(dict.fromkeys(int(v) if isinstance(v, bool) else v for v in values))
            self.names.append(self._new_name("params", name))
        return params

    def _new_name(self, section: str, name: str) -> str:
        if not IDENTIFIER.fullmatch(name):
            raise self.top.error(f"{section}.{name}", "is not a C name. Use letters, digits and _.")
        if name in self.reusable:
            self.reusable.remove(name)
            self.given = [other for other in self.given if other != name]
            self.roles.pop(name, None)
        elif name in (*self.names, *self.roles, *FUNCTIONS):
            raise self.top.error(f"{section}.{name}", "is taken by the shape or the header. Rename it.")
        return name

    def _launches(self, key: str, roles: Collection[str]) -> list[LaunchRecipe]:
        tables = self.top.listed(key, [])
        if not all(isinstance(table, dict) for table in tables):
            raise self.top.error(key, f"must be a table. Write [[{key}]] on a line of its own.")
        place = f"{self.path}, [[{key}]]"
        return [self._launch(Table(place, table, LAUNCH_KEYS), roles) for table in tables]

    def _launch(self, table: Table, roles: Collection[str]) -> LaunchRecipe:
        kernel = table.get("kernel", str).strip()
        if not C_TOKENS.fullmatch(kernel):
            raise table.error("kernel", f"must be the name of a __global__ function, not {kernel!r}.")
        constants = table.get("constants", dict, {})
        if not all(IDENTIFIER.fullmatch(part) for symbol in constants for part in symbol.split("::")):
            raise table.error("constants", 'must pair a symbol with a tensor, like { mask = "w" }.')
        table.chosen("constants", constants.values(), self._tensors("weight"))
        self.mentioned.update(name.upper() for name in constants.values())
        writable = self._tensors(*{"output", "scratch"}.intersection(roles))
        return LaunchRecipe(
            kernel=kernel,
            args=[self._argument(table, value, roles) for value in table.listed("args")],
            grid=self._dimensions(table, "grid"),
            block=self._dimensions(table, "block"),
            shared=self._expression(table, "shared", table.values.get("shared", 0)),
            constants=constants,
            clear=table.chosen("clear", table.listed("clear", []), writable),
            only_if=self._expression(table, "only_if", table.values.get("only_if", 1)),
        )

    def _host_call(self, others: Collection[LaunchRecipe]) -> LaunchRecipe:
        top = self.top
        if others:
            key = "host" if "host" in top.values else "args"
            raise top.error(
                key, "at the top stands in for [[launch]] and [[prepare]]. Keep one or the other."
            )
        if not C_TOKENS.fullmatch(function := top.get("host", str).strip()):
            raise top.error("host", f"must be the name of a host function, not {function!r}.")
        return LaunchRecipe(function, [self._argument(top, value, ROLES) for value in top.listed("args")])

    def _tensors(self, *roles: str) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    def _argument(self, table: Table, value: Any, roles: Collection[str]) -> ArgumentRecipe:
        if isinstance(value, list):  # a struct, with fields like "int32 H - K + 1"
            fields = [str(each).strip().partition(" ")[::2] for each in value]
            table.chosen("args", [dtype for dtype, _ in fields], [*DTYPES, *INTEGERS])
            return tuple((dtype, self._expression(table, "args", text)) for dtype, text in fields)
        if isinstance(value, str) and (recipe := self.maps.get(value.strip())):
            self._argument(table, recipe.of, roles)
            return recipe
        if isinstance(value, str) and (name := value.strip()) in self.roles:
            if self.roles[name] not in roles:
                raise table.error("args", f"has {name}, but only weights are prepared ahead. Use [[launch]].")
            self.mentioned.add(name.upper())
            return name
        if isinstance(value, str) and IDENTIFIER.fullmatch(value) and value not in self.names:
            known = ", ".join([*self.roles, *self.maps, *dict.fromkeys(self.names)])
            raise table.error("args", f"has the unknown name {value}. Choose from {known}.")
        return self._expression(table, "args", value)

    def _dimensions(self, table: Table, key: str) -> list[Expression]:
        values = table.listed(key)
        if not 1 <= len(values) <= 3:
            raise table.error(key, f"has {len(values)} entries. Give x, and y and z if you need them.")
        return [self._expression(table, key, value) for value in values]

    def _expression(self, table: Table, key: str, value: Any) -> Expression:
        if not isinstance(value, Value):
            raise table.error(key, f'must hold numbers or "expressions", not {value!r}.')
        expression = Expression(str(value), f"{table.place}: in `{key}`")
        expression.require_names(self.names)
        self.mentioned.update(expression.names)
        return expression
