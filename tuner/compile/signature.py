"""Lets the compiler check a header's `args` and `constants` against the code, by static assertions."""

from collections.abc import Iterator

from variants import Source
from variants.source import Launch

MARK = "kernellab: "
WORDS = ("signature", "takes", "fits", "INT", "ANY_POINTER", "FLOATS", "DOUBLES")  # used below the source

# It goes above the source, out of reach of the source's macros.
HELPERS = """\
namespace signature {
enum Kind { OTHER, INT, ANY_POINTER, FLOATS, DOUBLES };
template <class T> constexpr Kind kind = OTHER;
template <class T> constexpr Kind kind<T*> = OTHER;
template <class T> constexpr Kind kind<const T*> = kind<T*>;
template <class T> constexpr Kind kind<volatile T*> = kind<T*>;
template <class T> constexpr Kind kind<const volatile T*> = kind<T*>;
template <> constexpr Kind kind<int> = INT;
template <> constexpr Kind kind<unsigned> = INT;
template <> constexpr Kind kind<void*> = ANY_POINTER;
template <> constexpr Kind kind<float*> = FLOATS;
template <> constexpr Kind kind<float2*> = FLOATS;
template <> constexpr Kind kind<float4*> = FLOATS;
template <> constexpr Kind kind<double*> = DOUBLES;
template <> constexpr Kind kind<double2*> = DOUBLES;
template <class T> constexpr bool is_pointer = false;
template <class T> constexpr bool is_pointer<T*> = true;
template <class Kernel> struct Of;
template <class... Parameter> struct Of<void (*)(Parameter...)> {
  static constexpr int count = sizeof...(Parameter);
  static constexpr Kind kinds[count + 1] = {kind<Parameter>...};
  static constexpr bool pointers[count + 1] = {is_pointer<Parameter>...};
};
template <class Kernel, int COUNT, int I, Kind WANTED, int AT = (I < Of<Kernel>::count ? I : 0)>
constexpr bool fits = Of<Kernel>::count != COUNT || Of<Kernel>::kinds[AT] == WANTED ||
                      (WANTED == ANY_POINTER && Of<Kernel>::pointers[AT]) ||
                      (WANTED != INT && Of<Kernel>::kinds[AT] == ANY_POINTER);
template <class Kernel, int COUNT> constexpr bool takes = Of<Kernel>::count == COUNT;
}
"""


def assertions(source: Source) -> str:
    """Their messages have no backticks, which NVRTC prints as question marks."""
    launches = (*source.prepare, *source.launches)
    found = dict.fromkeys(assertion for launch in launches for assertion in _assertions(source, launch))
    undefine = "".join(f"#undef {word}\n" for word in WORDS)
    return undefine + "".join(f'static_assert({test}, "{MARK}{complaint}");\n' for test, complaint in found)


def _assertions(source: Source, launch: Launch) -> Iterator[tuple[str, str]]:
    precision, count, kernel = source.problem.precision, len(launch.args), launch.kernel
    real, subject = precision.c_type, f"decltype(&{kernel}), {count}"
    yield f"signature::takes<{subject}>", f"args has {count} entries, but {kernel} takes another number."
    for index, arg in enumerate(launch.args):
        if isinstance(arg, int):
            kind, given, needed = "INT", "a number", "an int"
        elif arg in source.workspaces or source.problem.tensors[arg].dtype:
            kind, given, needed = "ANY_POINTER", f"the array {arg}", "a pointer"
        else:
            kind, given, needed = f"{real.upper()}S", f"the tensor {arg}", f"a {real}*"
        complaint = f"Entry {index + 1} of args is {given}, so that parameter of {kernel} must be {needed}."
        yield f"signature::fits<{subject}, {index}, signature::{kind}>", complaint
    for symbol, name in launch.constants:
        size = source.size_of(name) * precision.itemsize
        yield f"sizeof({symbol}) >= {size}", f"{name} has {size} bytes, more than {symbol} holds."
