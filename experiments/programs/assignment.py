"""An assignment file: what is provided, how a submission is built, and the cases that give its points."""

import tomllib
from pathlib import Path
from typing import Annotated

import msgspec

from experiments.programs import outputs
from variants import UserError
from variants.header.text import read_text

Amount = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class Case(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """It runs a command and looks at the output, or judges a kernel on a layer."""

    name: str
    points: Amount = 1
    run: str = ""
    stdin: str = ""
    expect: str = ""  # a regular expression that the output must contain
    output: str | None = None  # or all that it must print, apart from timings and rounding
    tolerance: Amount = outputs.ROUNDING
    layer: str = ""
    batch: Annotated[int, msgspec.Meta(ge=1)] | None = None
    file: str = ""  # the pattern of the file with the kernel
    timeout: Annotated[float, msgspec.Meta(gt=0, le=1e6)] = 120


class Assignment(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    case: Annotated[list[Case], msgspec.Meta(min_length=1)]
    provided: str = ""  # a folder that is laid over each submission
    build: str = ""
    executable: Annotated[str, msgspec.Meta(pattern=r"^\w[\w.+-]*$")] = ""  # that the default build makes


def read_assignment(path: Path) -> Assignment:
    """Reads and checks an assignment, and makes its paths absolute."""
    try:
        found = msgspec.convert(tomllib.loads(read_text(path)), Assignment)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise UserError(f"{path}: {error}.") from None
    for case in found.case:
        if bool(case.run) == bool(case.layer):
            raise UserError(f"{path}: the case {case.name!r} needs either `run` or `layer`.")
        if case.run and not case.expect and case.output is None:
            raise UserError(f"{path}: the case {case.name!r} needs `expect` or `output`.")
        outputs.pattern(case.expect, f"{path}: `expect` of {case.name!r}")
    if len({case.name for case in found.case}) < len(found.case):
        raise UserError(f"{path}: two cases have the same name.")
    folder = path.resolve().parent
    if found.provided and not (folder / found.provided).is_dir():
        raise UserError(f"{path}: there is no folder {found.provided} beside it.")
    cases = [
        msgspec.structs.replace(case, layer=str(folder / case.layer)) if case.layer.endswith(".py") else case
        for case in found.case
    ]
    return msgspec.structs.replace(
        found, case=cases, provided=found.provided and str(folder / found.provided)
    )
