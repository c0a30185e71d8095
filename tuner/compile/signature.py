"""The types of each kernel's parameters, and whether a header's `args` fit them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tuner.verdict import Rejected, Status
from variants import Source
from variants.model.precision import DTYPES, numpy_type
from variants.source import Launch

MARK = "kernellab: "
TENSOR_MAP_BYTES = 128
CONSTANT_TOO_SMALL = re.compile(r"bytes, more than \S+ holds\.")

# It goes above the source, out of reach of the source's macros. A kind is NumPy's letter for the type.
HELPERS = """\
struct __half; struct __half2; struct __nv_bfloat16; struct __nv_bfloat162;
namespace kernellab_signature {
struct Code { unsigned char form, kind, bytes; };
template <class T> constexpr Code code = {'=', __is_enum(T) ? 'i' : 'V', sizeof(T) < 255 ? sizeof(T) : 255};
template <class T> constexpr Code element = {'*', 'V', 1};
template <class T> constexpr Code element<const T> = element<T>;
template <class T> constexpr Code element<volatile T> = element<T>;
template <class T> constexpr Code element<const volatile T> = element<T>;
template <class T> constexpr Code code<T*> = element<T>;
template <> constexpr Code element<void> = {'*', 'v', 1};
#define VECTOR(T, kind, bytes) template <> constexpr Code element<T> = {'*', kind, bytes};
#define SCALAR(T, kind, bytes) template <> constexpr Code code<T> = {'=', kind, bytes}; VECTOR(T, kind, bytes)
#define INTEGER(T) SCALAR(signed T, 'i', sizeof(T)) SCALAR(unsigned T, 'u', sizeof(T))
INTEGER(char) INTEGER(short) INTEGER(int) INTEGER(long) INTEGER(long long)
SCALAR(char, 'i', 1) SCALAR(bool, 'b', 1)
SCALAR(float, 'f', 4) VECTOR(float2, 'f', 4) VECTOR(float4, 'f', 4)
SCALAR(double, 'f', 8) VECTOR(double2, 'f', 8)
SCALAR(__half, 'f', 2) VECTOR(__half2, 'f', 2) SCALAR(__nv_bfloat16, 'E', 2) VECTOR(__nv_bfloat162, 'E', 2)
#undef VECTOR
#undef SCALAR
#undef INTEGER
template <int COUNT> struct Codes { Code each[COUNT + 1]; };
template <class Result, class... T>
__host__ __device__ constexpr Codes<sizeof...(T)> kernellab_codes(Result (*)(T...)) {
  return {{code<T>..., {'.', '.', '.'}}};
}
}
"""


class Parameter(NamedTuple):
    is_pointer: bool
    kind: str  # "v" for void, and "V" for any other type that is no number
    size: int  # in bytes

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The type of the number that it is, or that it points to."""
        if self.kind in "vV":
            return None
        return np.dtype(numpy_type("bfloat16") if self.kind == "E" else f"{self.kind}{self.size}")

    @property
    def scalar(self) -> np.dtype[Any] | None:
        return None if self.is_pointer else self.dtype


def probes(source: Source) -> str:
    """Code for below the source. It leaves the types in the PTX, where `parameters` reads them."""
    lines = [
        f"__device__ auto kernellab_parameters_{index} = "
        f"kernellab_signature::kernellab_codes(decltype(&{kernel})());\n"
        for index, kernel in enumerate(source.kernels)
    ]
    for launch in (*source.prepare, *source.launches):
        for symbol, name in launch.constants:
            size = source.bytes_of(name)
            complaint = f"{name} has {size} bytes, more than {symbol} holds."
            lines.append(f'static_assert(sizeof({symbol}) >= {size}, "{MARK}{complaint}");\n')
    return "".join(lines)


def parameters(source: Source, ptx: str) -> dict[str, list[Parameter]]:
    found = {}
    for index, initializer in re.findall(r"kernellab_parameters_(\d+)\[\d+\] = \{(.*?)\}", ptx):
        codes = np.array(initializer.split(","), int).reshape(-1, 3)[:-1].tolist()
        found[source.kernels[int(index)]] = [Parameter(chr(a) == "*", chr(b), c) for a, b, c in codes]
    return found


def check_arguments(source: Source, signatures: Mapping[str, Sequence[Parameter]]) -> None:
    for launch in (*source.prepare, *source.launches):
        _check_launch(source, launch, signatures[launch.kernel])


def _check_launch(source: Source, launch: Launch, signature: Sequence[Parameter]) -> None:
    if len(launch.args) != len(signature):
        counts = f"args has {len(launch.args)} entries, but {launch.kernel} takes another number"
        raise Rejected(Status.INVALID, f"{counts}: {len(signature)}.")
    for number, (arg, parameter) in enumerate(zip(launch.args, signature, strict=True), start=1):
        if mismatch := _mismatch(source, arg, parameter):
            given, needed = mismatch
            message = (
                f"Entry {number} of args is {given}, so that parameter of {launch.kernel} must be {needed}."
            )
            raise Rejected(Status.INVALID, message)


def _mismatch(source: Source, arg: object, parameter: Parameter) -> tuple[str, str] | None:
    """What the argument is and what it needs, if the parameter is something else."""
    if isinstance(arg, int | float):
        if parameter.scalar is None:
            return "a number", "an int, a float or the like"
        return (
            None
            if _holds(parameter.scalar, arg)
            else (f"{arg:,}", f"able to hold it, unlike {parameter.scalar}")
        )
    if arg is None:
        return None if parameter.is_pointer else ("a null pointer", "a pointer")
    if isinstance(arg, bytes):
        fits = not parameter.is_pointer and parameter.size == min(len(arg), 255)
        return None if fits else (f"a struct of {len(arg)} bytes", "one of that size, passed by value")
    if not isinstance(arg, str):
        fits = parameter == (False, "V", TENSOR_MAP_BYTES)
        return None if fits else ("a tensor map", "a `const __grid_constant__ CUtensorMap`")
    dtype = source.dtype_of(arg)
    if arg in source.workspaces or dtype.name not in DTYPES:
        return None if parameter.is_pointer else (f"the array {arg}", "a pointer")
    # 16-bit numbers are often moved as integers or in structures, and `tune` has complex ones as pairs.
    untyped = "vViu" if dtype.itemsize == 2 else "vV" if source.problem.operation.has_fixed_answer else "v"
    fits = parameter.is_pointer and (parameter.kind in untyped or str(parameter.dtype) == dtype.name)
    return None if fits else (f"the tensor {arg}", f"a {DTYPES[dtype.name].c_type}*")


def _holds(dtype: np.dtype[Any], value: float) -> bool:
    if dtype.kind not in "iub":
        return not float(np.finfo(dtype if dtype.kind == "f" else np.float32).max) < abs(value) < np.inf
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low <= value <= high and value == int(value)
