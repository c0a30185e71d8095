"""A variant whose header names a host function, built by nvcc into a library that Python calls."""

import re

from tuner.compile import nvcc, nvrtc, stand_in
from tuner.compile.cache import building, cached_path, is_intact
from tuner.compile.nvrtc import Cubin
from variants import Source

# It goes above the source, out of reach of the source's macros.
CALLER = """\
#include <utility>
template <class Result, class... T, size_t... I>
void kernellab_apply(Result (*function)(T...), void** arguments, std::index_sequence<I...>) {
  function(*static_cast<T*>(arguments[I])...);
}
template <class Result, class... T> void kernellab_apply(Result (*function)(T...), void** arguments) {
  kernellab_apply(function, arguments, std::index_sequence_for<T...>());
}
extern "C" const char* kernellab_last_error() {
  const cudaError_t error = cudaGetLastError();
  return error ? cudaGetErrorString(error) : nullptr;
}
"""


def compile_library(source: Source, text: str, emulated: bool) -> Cubin:
    """Its `path` is a shared library, whose `kernellab_host` takes a pointer to each argument."""
    entry = (
        f'extern "C" void kernellab_host(void** kernellab) {{ kernellab_apply(&{source.host}, kernellab); }}'
    )
    text = f"{CALLER}{text}{entry}\n"
    options = ["--shared", *(stand_in.link_options(source.arch) if emulated else [])]
    compiling = [*source.compiler_options, *(stand_in.compile_options() if emulated else [])]
    library = cached_path(".so", text, source.arch, compiling, options, nvcc.OPTIONS, nvcc.version(emulated))
    ptx_path, log_path = library.with_suffix(".ptx"), library.with_suffix(".log")
    if not all(map(is_intact, (library, ptx_path, log_path))):
        with building(library) as draft, building(ptx_path) as ptx_draft, building(log_path) as log:
            (file := draft.with_suffix(".cu")).write_text(text, encoding="utf-8")
            logs = nvcc.compile_objects([file], draft.parent, source.arch, emulated, compiling)
            nvcc.link(list(logs), draft, emulated, options)
            ptx_draft.write_bytes(max(re.findall(rb"\.version [^\0]*", draft.read_bytes()), key=len))
            log.write_text("".join(logs.values()), encoding="utf-8")
    uses_tensor_cores = nvrtc.uses_tensor_cores(ptx_path.read_bytes())
    return Cubin(library, source.digest, {}, {}, uses_tensor_cores, log_path.read_text(encoding="utf-8"))
