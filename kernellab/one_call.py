"""`tune`: a kernel, its NumPy arguments and the expected answer are enough."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kernellab.api.tuning import sweep
from kernellab.front_door import for_python
from kernellab.result import Result
from variants import Operation, Tensor, UserError
from variants.header.text import read_text
from variants.header.tokens import tokens
from variants.model.operation import operation

Sizes = int | str | Sequence[int | str]


def tune(
    code: str | Path,
    args: Sequence[Any],
    expected: Mapping[str, Any] | Sequence[Any],
    *,
    grid: Sizes,
    block: Sizes,
    params: Mapping[str, Sequence[int | float | str]] | None = None,
    when: Sequence[str] = (),
    shared: int | str = 0,
    kernel: str = "",
    tolerance: float | None = None,
    **options: Any,
) -> Result:
    """Validates and tunes a kernel that has no header. Other keywords go to `sweep`.

    `args` are arrays and numbers, in the kernel's order. `expected` has the outputs by their parameters'
    names, or in the same order with None for the rest. Each of `params` becomes a #define. `grid`, `block`,
    `shared` and `when` are expressions of those, and of the kernel's scalar parameters.
    """
    code = read_text(code) if isinstance(code, Path) else code
    kernel, names = _signature(code, kernel)
    if len(args) != len(names):
        raise UserError(f"{kernel} takes {', '.join(names)}, but `args` has {len(args)} entries.")
    answers = expected if isinstance(expected, Mapping) else dict(zip(names, expected, strict=False))
    layer = _operation(kernel.partition("<")[0], dict(zip(names, args, strict=True)), answers, tolerance)
    launch = {"kernel": kernel, "args": names, "grid": grid, "block": block, "shared": shared}
    tables: dict[str, dict[str, Any]] = {
        "": {"when": when},
        "[params]": {n: list(v) for n, v in (params or {}).items()},
        "[[launch]]": launch,
    }
    header = "".join(
        f"{title}\n"
        + "".join(f"{key} = {json.dumps(value, default=np.generic.item)}\n" for key, value in table.items())
        for title, table in tables.items()
    )
    # Below the code, so that messages give the user's own line numbers.
    return for_python(sweep)(layer, f"{code}\n/* kernellab{header}*/\n", **options)


def _signature(code: str, wanted: str) -> tuple[str, list[str]]:
    """The kernel's name, and those of its parameters."""
    text = re.sub(r"__launch_bounds__ \(.*?\) (?=void|\w+ \()|\[.*?\]", "", " ".join(tokens(code)))
    found = dict(re.findall(r"__global__ [^;{]*?(\w+) \( ([^()]*)\)", text))
    name = wanted.partition("<")[0].strip() or next(iter(found), "")
    if name not in found or (len(found) > 1 and not wanted):
        raise UserError(
            f"Give kernel= one of the code's __global__ functions: {', '.join(found) or 'it has none'}."
        )
    return wanted or name, [parameter.split()[-1] for parameter in found[name].split(",") if parameter]


def _operation(
    name: str, args: Mapping[str, Any], answers: Mapping[str, Any], tolerance: float | None
) -> Operation:
    arrays = {key: np.array(value) for key, value in args.items() if isinstance(value, np.ndarray)}
    outputs = {key: np.array(value) for key, value in answers.items() if value is not None}
    if strange := [key for key, value in args.items() if key not in arrays and not np.isscalar(value)]:
        raise UserError(
            f"{strange[0]} must be a NumPy array or a number, not a {type(args[strange[0]]).__name__}."
        )
    if not outputs or not outputs.keys() <= arrays.keys():
        raise UserError(f"`expected` must give the right values of some of {', '.join(arrays)}.")
    for key, values in outputs.items():
        if values.size != arrays[key].size:
            raise UserError(
                f"{key} has {arrays[key].size:,} elements, and its expected value {values.size:,}."
            )

    def reference() -> dict[str, Any]:
        return {key: values.reshape(arrays[key].shape) for key, values in outputs.items()}

    def tensor(values: np.ndarray[Any, Any]) -> Tensor:
        return Tensor(values.shape, dtype=values.dtype, values=lambda *_: values)

    reference.__name__ = name
    tensors = {key: tensor(values) for key, values in arrays.items()}
    return operation(
        inputs=tensors,
        outputs={key: tensors[key] for key in outputs},  # they start as they are given
        scalars={key: np.asarray(value).item() for key, value in args.items() if key not in arrays},
        tolerance=tolerance,
        has_fixed_answer=True,
    )(reference)
