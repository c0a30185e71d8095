"""Programmatic dependent launch: a kernel starts, and fetches its weights, while the one before it ends.

Any kernel can be made to, by a few lines at its top. Hopper was the first card to have it.
"""

import re
from dataclasses import replace

from variants import Source
from variants.header.tensor_map import TensorMap

OPENING = re.compile(r"__global__[^{;]*?(\w+)\s*\(([^(){};]*)\)\s*\{")
FIRST_ARCH = 90
MOST_FETCHED = 2**23  # bytes of weights; more would push the layer's input out of L2

FETCH = (
    "for (size_t byte_ = 128 * (blockIdx.x * size_t(blockDim.x) + threadIdx.x);"
    " byte_ < {nbytes} && blockIdx.y + blockIdx.z + threadIdx.y + threadIdx.z == 0;"
    " byte_ += 128 * size_t(gridDim.x) * blockDim.x)"
    ' asm volatile("prefetch.global.L2 [%0];" ::"l"(reinterpret_cast<const char*>({pointer}) + byte_));'
)
FETCH_MAP = 'if (threadIdx.x == 0) asm volatile("prefetch.tensormap [%0];" ::"l"(&{parameter}));'
# A compiler may move a load through a __restrict__ pointer above the wait, but not above a trap that
# follows it. The clock is never negative.
WAIT = (
    'asm volatile("griddepcontrol.wait;" ::: "memory"); if (clock64() < 0) __trap();'
    ' asm volatile("griddepcontrol.launch_dependents;");'
)


def can_overlap(source: Source) -> bool:
    defined = {name for name, _ in OPENING.findall(source.text)}
    return source.arch.number >= FIRST_ARCH and defined >= {
        _plain(launch.kernel) for launch in source.launches
    }


def with_overlap(source: Source) -> Source:
    """Each kernel waits for the one before it, and so may be launched early. Lines keep their numbers."""
    if not can_overlap(source):
        return source
    launches = {_plain(launch.kernel): launch for launch in source.launches}
    weights = {*source.prepared, *(tensor.name for tensor in source.problem.with_role("weight"))}

    def fetch(parameter: str, argument: object) -> str:
        if isinstance(argument, str) and argument in weights:
            return FETCH.format(pointer=parameter, nbytes=min(source.bytes_of(argument), MOST_FETCHED))
        return FETCH_MAP.format(parameter=parameter) if isinstance(argument, TensorMap) else ""

    def opened(kernel: re.Match[str]) -> str:
        if not (launch := launches.get(kernel[1])):
            return kernel[0]
        parameters = re.findall(r"(\w+)\s*(?:,|$)", kernel[2])
        fetches = map(fetch, parameters, launch.args) if len(parameters) == len(launch.args) else ()
        return " ".join([kernel[0], *fetches, WAIT])

    texts = OPENING.sub(opened, "\n".join(line.text for line in source.lines)).split("\n")
    return replace(
        source, lines=[old._replace(text=new) for old, new in zip(source.lines, texts, strict=True)]
    )


def _plain(kernel: str) -> str:
    return kernel.partition("<")[0]
