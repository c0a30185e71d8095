"""`#include <...>` under NVRTC: CUDA's own headers, and stand-ins for those of the host's compiler."""

import re
from functools import cache
from pathlib import Path

from tuner.compile import cuda12
from variants import Source
from variants.header.tokens import defined_macros, without_comments

FOLDER = Path(__file__).with_name("include")
C_LIBRARY = "c_library.h"
C_NAMES = "assert ctype errno float inttypes limits math stdbool stddef stdint stdio stdlib string time"
HOST_ONLY = (
    "chrono fstream iomanip iostream map memory random sstream stdexcept string vector "
    "sys/time.h sys/types.h unistd.h cublas_v2.h cublas.h cublasLt.h cudnn.h curand.h "
    "cufft.h cusparse.h omp.h atomic deque exception list mutex queue set thread unordered_map unordered_set "
    "pthread.h sys/stat.h thrust/device_vector.h thrust/host_vector.h cuda_profiler_api.h"
)
IN_LIBCUDACXX = "array bit complex functional initializer_list limits numeric tuple type_traits utility"
ALGORITHM = """
namespace std {
template <class T> __device__ constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> __device__ constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
template <class T> __device__ constexpr const T& clamp(const T& value, const T& low, const T& high) {
  return value < low ? low : high < value ? high : value;
}
}
"""
# The real cuda.h and cub.cuh also have host functions, which NVRTC refuses.
TENSOR_MAP = "typedef struct CUtensorMap_st { alignas(64) unsigned long long opaque[16]; } CUtensorMap;\n"
CUB = {
    "block": "discontinuity exchange histogram load merge_sort radix_sort reduce scan store",
    "warp": "exchange load merge_sort reduce scan store",
}
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"](.*)')
END_OF_BRANCH = re.compile(r"\s*#\s*(?:else|elif|endif)\b[^\\]*")


@cache
def folders() -> tuple[str, ...]:
    """From NVIDIA's wheels or, without them, from a toolkit."""
    from cuda.pathfinder import find_nvidia_header_directory

    found = cuda12.include_folders() or map(find_nvidia_header_directory, ("cudart", "nvcc", "cccl"))
    return tuple(map(str, dict.fromkeys(filter(None, found))))


@cache
def stand_ins() -> dict[str, str]:
    """The text of each header that NVRTC lacks, by name."""
    c_library = f"#pragma once\n#include <{C_LIBRARY}>\n"
    into_std = "namespace std { using namespace ::cuda::std; }\n"
    return {
        C_LIBRARY: (FOLDER / C_LIBRARY).read_text(encoding="utf-8"),
        **{name: c_library for stem in C_NAMES.split() for name in (f"{stem}.h", f"c{stem}")},
        **dict.fromkeys(HOST_ONLY.split(), c_library),
        **{name: f"{c_library}#include <cuda/std/{name}>\n{into_std}" for name in IN_LIBCUDACXX.split()},
        "algorithm": c_library + ALGORITHM,
        "cuda.h": c_library + TENSOR_MAP,
        "cub/cub.cuh": "".join(
            f"#include <cub/{level}/{level}_{name}.cuh>\n" for level in CUB for name in CUB[level].split()
        ),
    }


def header_macros(source: Source) -> list[str]:
    """The names that the variant's header defines above the code."""
    return defined_macros("\n".join(line.text for line in source.lines if not line.number))


def shielded(source: Source, keep_line_numbers: bool = True) -> str:
    """The source's text, with the header's macros hidden from each include: libraries use `T` and `N` too."""
    defined: dict[str, str] = {}  # NVRTC has no push_macro, so each is defined anew
    lines = source.text.split("\n")
    for index, code in enumerate(without_comments(source.text).split("\n")):
        here = f"#line {index + 1}\n" if keep_line_numbers else ""
        if macro := re.match(r"\s*#\s*(define|undef)\s+(\w+)", code):
            if macro[1] == "undef":
                defined.pop(macro[2], None)
            elif not source.lines[index].number:
                defined[macro[2]] = f"{code}\n"
        elif code.strip() and (include := INCLUDE.match(lines[index])):
            # Rendering has written in the variant's own files, so a name in quotes is a library's too.
            hide, restore = "".join(f"#undef {name}\n" for name in defined), "".join(defined.values())
            lines[index] = f"{hide}{here}#include <{include[1]}>\n{restore}{here}{include[2]}"
        elif keep_line_numbers and END_OF_BRANCH.fullmatch(code):  # a skipped branch skips its #line too
            lines[index] += f"\n#line {index + 2}"
    return "\n".join(lines)
