"""A file from a practice site as a variant: a host function `solve` or `solution`, on device pointers."""

import re
from collections.abc import Sequence
from pathlib import Path

from variants.errors import UserError
from variants.expression import Expression
from variants.header.declarations import Declaration, functions
from variants.header.text import Body
from variants.header.variant import LaunchRecipe
from variants.headerless import Headerless, MayRead, body_of
from variants.model.operation import Operation

NAMES = "solve", "solution"
DTYPES = {"float": "float32", "double": "float64", "half": "float16", "bfloat16": "bfloat16"}


def entry_of(text: str) -> Declaration | None:
    """Returns the function, if the text has one."""
    if not any(name in text for name in NAMES):
        return None
    hosts = (each for each in functions(text) if not re.search(r"__global__|__device__", each.head))
    return next((each for each in hosts if each.name in NAMES), None)


def entry_in(body: Body) -> Declaration | None:
    """Returns the function, if a file or anything that it includes has one."""
    return entry_of("\n".join(line.text for line in body.lines({})))


def read_solution(
    path: Path, name: str, operation: Operation, may_read: MayRead = None, folders: Sequence[Path] = ()
) -> Headerless:
    body = body_of(path, may_read, folders)
    if not (entry := entry_in(body)):
        raise UserError(f"{path} defines no function {' or '.join(NAMES)}.")
    names = _paired(path, entry, operation)
    args = [each if each in operation.declared else Expression(each, str(path)) for each in names]
    # The type of the tensors that have none of their own follows from the parameters.
    types = [
        parameter.type
        for parameter, paired in zip(entry.parameters, names, strict=True)
        if paired in operation.declared and not operation.declared[paired][1].dtype
    ]
    dtypes = [dtype for end, dtype in DTYPES.items() if any(re.search(rf"{end}\b", each) for each in types)]
    return Headerless(
        name=name,
        path=path,
        operation=operation,
        body=body,
        idea="A host function",
        precisions=["fp64"] if dtypes == ["float64"] else ["fp32"],
        dtypes=dtypes or ["float32"],
        launches=[LaunchRecipe(entry.name, args)],
        may_read=may_read,
    )


def _paired(path: Path, entry: Declaration, operation: Operation) -> list[str]:
    """Returns the operation's name for each parameter. Case counts only where two names need it."""
    sizes = [name for name in operation.names if name != "B" or operation.has_batch]
    known, own = [*operation.declared, *operation.scalars, *sizes], [each.name for each in entry.parameters]
    alike = [[name] if name in known else [k for k in known if k.lower() == name.lower()] for name in own]
    if any(len(names) != 1 for names in alike):
        guess = ", ".join(f'"{names[0] if len(names) == 1 else "?"}"' for names in alike)
        raise UserError(
            f"{entry.name} in {path.name} takes {', '.join(own)}, "
            f"and {operation.name} has {', '.join(known)}.\n"
            "Give the operation's tensors and sizes the function's names, or pair them at the file's top:\n"
            f'/* kernellab\nop = "{operation.name}"\nhost = "{entry.name}"\nargs = [{guess}]\n*/'
        )
    return [names[0] for names in alike]
