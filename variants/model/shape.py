"""Reading, completing and spelling the sizes of a layer: `C=3,H=224,W=160,M=32,K=1x7`."""

import re
from collections.abc import Mapping

from variants.errors import UserError, option
from variants.model.operation import Operation, Shape

MAX_SIZE = 2**30
TRUTHS = {"true": 1, "yes": 1, "on": 1, "false": 0, "no": 0, "off": 0}
WHOLE = r"[+-]?[0-9]{1,30}"


def parse_assignments(text: str, context: str) -> dict[str, str]:
    """Reads `A=1, B=2` as a dictionary of strings. Commas and spaces both separate."""
    assignments: dict[str, str] = {}
    tight = re.sub(r"\s*=\s*|(?<=\d)\s*([xX×])\s*(?=\d)", lambda sign: sign[1] or "=", text)
    for item in tight.replace(",", " ").split():
        name, _, value = item.partition("=")
        if not name or not value:
            raise UserError(f"{context}: expected NAME=VALUE, not {item!r}.")
        if name.upper() in map(str.upper, assignments):
            raise UserError(f"{context}: {name} is given twice.")
        assignments[name] = value
    return assignments


def read_shape(operation: Operation, assignments: Mapping[str, str], context: str) -> dict[str, int]:
    spellings = {name.upper(): name for name in operation.names}
    shape = {}
    for typed, value in assignments.items():
        name = typed if typed in operation.names else spellings.get(typed.upper(), typed.upper())
        if name == "B" and "B" not in operation.defaults:
            raise UserError(f"{context}: B is the batch, not part of a layer. Pass {option('batch', value)}.")
        if name in operation.flags and value.lower() in TRUTHS:
            shape[name] = TRUTHS[value.lower()]
        elif re.fullmatch(WHOLE, value):
            shape[name] = int(value)
        elif name in operation.pairs and (pair := re.fullmatch(f"({WHOLE})[xX×]({WHOLE})", value)):
            shape.update(zip(operation.sides(name), map(int, pair.groups()), strict=True))
        else:
            also = " or rows x columns, like 1x7" if name in operation.pairs else ""
            raise UserError(f"{context}: {typed} must be a whole number{also}, not {value!r}.")
    return shape


def completed(operation: Operation, given: Shape) -> Shape:
    """Adds the defaults and derived values. A pair's own name is there only if its sides agree."""
    known = (*operation.sizes, *operation.options)
    for name in given:
        if name not in operation.names or name in operation.derived:
            raise UserError(f"{operation.name} has no {name}. Its names are {', '.join(known)}.")
    values = {"B": 1, **operation.defaults, **operation.options, **given}
    if missing := [n for n in known if n not in values and not values.keys() >= set(operation.sides(n))]:
        example = spelled(operation, completed(operation, operation.example))
        raise UserError(f"A {operation.name} needs {', '.join(missing)}, as in {example}.")
    shape = {}
    for name in ("B", *known):
        sides = {side: values[side if side in values else name] for side in operation.sides(name)}
        for size in sides.values():
            _require_in_range(operation, name, size)
        if len(set(sides.values())) == 1:
            shape[name] = size
        shape |= sides
    return {**shape, **operation.derive(shape)}


def _require_in_range(operation: Operation, name: str, size: int) -> None:
    least = 0 if operation.options.get(name) == 0 else 1
    most = 1 if name in operation.flags else MAX_SIZE
    if not least <= size <= most:
        subject = "The batch" if name == "B" else name
        fault = "too small" if size < least else "too large"
        raise UserError(f"{subject} must be from {least} to {most:,}; {size} is {fault}.")


def settings(operation: Operation, shape: Shape) -> dict[str, str]:
    """Returns the sizes, and the options that are not at their defaults, as they are typed."""
    changed = [name for name, default in operation.options.items() if shape.get(name) != default]
    return {
        name: str(shape[name]) if name in shape else "x".join(str(shape[s]) for s in operation.sides(name))
        for name in (*operation.sizes, *changed)
    }


def spelled(operation: Operation, shape: Shape, **more: str) -> str:
    return f"{operation.name}:" + ",".join(map("=".join, (settings(operation, shape) | more).items()))
