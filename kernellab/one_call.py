"""`tune`: a kernel, its arguments and the expected answer are enough."""

import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kernellab.api.tuning import sweep
from kernellab.arrays import Form, in_c_layout, to_numpy
from kernellab.front_door import for_python
from kernellab.result import Result
from variants import Operation, Tensor, UserError
from variants.errors import blaming_own_code
from variants.header.declarations import Parameter, functions
from variants.header.text import Body, read_text
from variants.model.operation import operation
from variants.model.tensor import Array

Sizes = int | str | Sequence[int | str]
# Where a message names the header that `tune` wrote, the key alone says enough.
HEADER_PLACE = re.compile(r"^.*?\.cu(?:, \[+\w+\]+)?: (?:in )?(?=`)")


def tune(
    code: str | Path,
    args: Sequence[Any],
    expected: Mapping[str, Any] | Sequence[Any] | None = None,
    *,
    grid: Sizes,
    block: Sizes,
    params: Mapping[str, Sequence[int | float | str]] | None = None,
    when: Sequence[str] = (),
    shared: int | str = 0,
    kernel: str = "",
    tolerance: float | None = None,
    verify: Callable[..., object] | None = None,
    constants: Mapping[str, Any] | None = None,
    compiler_options: Sequence[str] = (),
    **options: Any,
) -> Result:
    """Validates and tunes a kernel that has no header. Other keywords go to `sweep`.

    `code` is CUDA text, or a file. `args` are arrays, numbers, NumPy records or None, in the kernel's order.
    `expected` has the outputs by their parameters' names, or in the same order with None for the rest.
    `verify` gets the arrays that it names after the run, and says whether they are right. Each of `params`
    becomes a #define. `grid`, `block`, `shared` and `when` are expressions of those and of scalar `args`.
    """
    if isinstance(code, Path) or re.fullmatch(r"[^\n{;]+\.\w{1,3}", code):
        read_text(file := Path(code).expanduser().resolve())
        code = f'#include "{file}"'
    compiler_options = [
        re.sub(r"(?<=^-I)\s*(.+)", lambda at: str(Path(at[1]).resolve()), o) for o in compiler_options
    ]
    searched = [Path(each.removeprefix("-I")) for each in compiler_options if each.startswith("-I")]
    kernel, parameters = _signature(code, kernel, searched)
    names = [parameter.name for parameter in parameters]
    if len(args) != len(names):
        raise UserError(f"{kernel} takes {', '.join(names)}, but `args` has {len(args)} entries.")
    given = dict(zip(names, map(to_numpy, args), strict=True))
    given |= {name: None for name, value in given.items() if isinstance(value, np.ndarray) and not value.size}
    answers = expected if isinstance(expected, Mapping) else dict(zip(names, expected or (), strict=False))
    filled = {symbol: re.sub(r"\W+", "_", f"{symbol}_values") for symbol in constants or ()}
    weights = {filled[symbol]: np.asarray(to_numpy(values)) for symbol, values in (constants or {}).items()}
    layer = _operation(re.findall(r"\w+", kernel.partition("<")[0])[-1], given, answers, weights, verify)
    writable = [each.name for each in parameters if each.may_be_written and each.name not in layer.outputs]
    layer = replace(layer, unchecked=[name for name in writable if name in layer.inputs], tolerance=tolerance)
    launch: dict[str, Any] = {"kernel": kernel, "grid": grid, "block": block, "shared": shared}
    launch["args"] = [_struct(value) if _is_struct(value) else name for name, value in given.items()]
    tables: dict[str, Mapping[str, Any]] = {
        "": {"when": when, "compiler_options": compiler_options, "skip_host_code": True},
        "[params]": {name: list(values) for name, values in (params or {}).items()},
        "[[launch]]": launch,
        "[launch.constants]": filled,
    }
    header = "".join(
        f"{title}\n"
        + "".join(f'"{key}" = {json.dumps(v, default=np.generic.item)}\n' for key, v in table.items())
        for title, table in tables.items()
    ).replace('"kernel" =', "kernel =")
    try:
        # The header goes below the code, so that messages give the user's own line numbers.
        return for_python(sweep)(layer, f"{code}\n/* kernellab{header}*/\n", **{"only": True, **options})
    except UserError as error:
        raise UserError(HEADER_PLACE.sub("", str(error))) from None


def _signature(code: str, wanted: str, searched: Sequence[Path]) -> tuple[str, list[Parameter]]:
    """Returns the kernel's name with its namespace, and its parameters."""
    text = "\n".join(line.text for line in Body(Path("kernel.cu"), code, [], searched=searched).lines({}))
    kernels = {each.name: each for each in functions(text) if "__global__" in each.head}
    name, bracket, arguments = (part.strip() for part in wanted.partition("<"))
    found = [each for each in kernels if not name or name == each or each.endswith(f"::{name}")]
    if len(found := [name] if name in found else found) != 1:
        raise UserError(
            f"Give kernel= one of the code's __global__ functions: {', '.join(kernels) or 'it has none'}."
        )
    return f"{found[0]}{bracket}{arguments}", kernels[found[0]].parameters


def _is_struct(value: Any) -> bool:
    is_record = isinstance(value, np.ndarray | np.void) and not value.ndim and bool(value.dtype.names)
    return is_record or isinstance(value, complex | np.complexfloating)


def _struct(value: Any) -> list[str]:
    """Spells a struct byte by byte, as a header's `args` can."""
    padded = np.zeros((), in_c_layout(np.asarray(value).dtype))
    padded[...] = value
    return [f"uint8 {byte}" for byte in padded.tobytes()]


def _operation(
    name: str, args: Mapping[str, Any], answers: Mapping[str, Any], weights: Mapping[str, Array],
    verify: Callable[..., object] | None,
) -> Operation:  # fmt: skip
    plain = {key: value for key, value in args.items() if not _is_struct(value) and value is not None}
    arrays = {key: value for key, value in plain.items() if isinstance(value, np.ndarray)}
    for key, value in plain.items():
        if key not in arrays and not np.isscalar(value):
            kind = type(value).__name__
            raise UserError(f"{key} must be an array, a number, a NumPy record or None, not a {kind}.")
    answers = {key: np.asarray(to_numpy(value)) for key, value in answers.items() if value is not None}
    if not (answers or verify) or not answers.keys() <= arrays.keys():
        raise UserError(
            f"`expected` must give the right values of some of {', '.join(arrays)}. Or give `verify`."
        )
    for key, values in answers.items():
        if values.size != (size := arrays[key].size):
            raise UserError(f"{key} has {size:,} elements, and its expected value {values.size:,}.")
    forms = {key: Form.of(values) for key, values in (arrays | dict(weights)).items()}
    outputs = {key: forms[key].stored(values) for key, values in answers.items()}

    def reference() -> dict[str, Array]:
        return outputs

    def tensor(key: str, given: Array) -> Tensor:
        values = forms[key].stored(given)
        return Tensor(values.shape, dtype=forms[key].number, values=lambda *_: values)

    reference.__name__ = name
    tensors = {key: tensor(key, values) for key, values in arrays.items()}
    nulls = {key: Tensor(only_if=0) for key, value in args.items() if value is None}
    checked = {key: forms[key] for key in _verified(verify, arrays)} if verify else {}
    return operation(
        inputs=tensors | nulls,
        outputs={key: tensors[key] for key in outputs},  # they start as they are given
        weights={key: tensor(key, values) for key, values in weights.items()},
        scalars={key: np.asarray(value).item() for key, value in plain.items() if key not in arrays},
        verify=verify and partial(_complaint, verify, checked),
        has_fixed_answer=True,
    )(reference)


def _verified(verify: Callable[..., object], arrays: Mapping[str, Array]) -> list[str]:
    needed = [p.name for p in inspect.signature(verify).parameters.values() if p.default is p.empty]
    if unknown := [name for name in needed if name not in arrays]:
        raise UserError(f"`verify` takes {unknown[0]}, but the kernel's arrays are {', '.join(arrays)}.")
    return needed


def _complaint(
    verify: Callable[..., Any], forms: Mapping[str, Form], read: Callable[[str], Array]
) -> str | None:
    with blaming_own_code("`verify` fails", getattr(getattr(verify, "__code__", None), "co_filename", "")):
        try:
            answer = verify(**{name: form.restored(read(name)) for name, form in forms.items()})
        except AssertionError as failure:
            return f"`verify` refuses it. {str(failure).strip()[:500]}"
    if np.asarray(answer := to_numpy(answer)).dtype != bool:
        raise UserError(f"`verify` must return True or False, and not {answer!r:.80}.")
    return None if np.all(answer) else "`verify` refuses it."
