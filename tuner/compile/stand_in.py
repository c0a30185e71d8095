"""The stand-in for CUDA's runtime library: how to link with it, and what it leaves out."""

import re
import zlib
from pathlib import Path

from tuner.compile import for_emulator, host, nvcc
from variants.cards import Architecture

FOLDER = Path(__file__).parents[1] / "devices" / "libcudart"
PARTS = "faults trace allocations order host_accesses streams memory modules copies device launches"
PRELUDE, HEADER = FOLDER / "prelude.h", FOLDER / "include" / "cuda_runtime.h"
# malloc, new and their opposites, as the linker spells them
WRAPPED = "malloc calloc realloc free _Znwm _Znam _ZdlPv _ZdlPvm _ZdaPv _ZdaPvm"
START = (
    "void kernellab_start(void); __attribute__((constructor)) static void start(void) { kernellab_start(); }"
)

MISSING = re.compile(
    r"(?:undefined reference to|extern function) [`']([^']+)'|fatal error: (\S+): No such file"
    r'|identifier "(cublas\w+|CUBLAS_\w+)" is undefined'
)
LEFT_OUT = {  # by the name of a missing function or header
    r"cuda\w*(Texture|Surface|Array|ChannelDesc)|__cudaRegister(Texture|Surface)": "textures and surfaces",
    r"cuda(Graphics|E?GL)|(GL|EGL|GLES\w*|vulkan)/": "graphics",
    r"cu[A-Z]": "the driver API",
    r"cuda(Graph|Stream\w*Capture)": "CUDA graphs",
    r"nvrtc": "compiling at run time",
    r"(cu(blas|dnn|fft|rand|sparse|solver)|npp|nccl|nv(tx|ToolsExt|jpeg))": "NVIDIA's other libraries",
    r"cuda(Ipc|\w*Peer)": "sharing memory between processes or devices",
    r"cuda[A-Z]": "this part of the runtime",
}
DEVICE_LAUNCH = (
    r"(kernel launch from|calling a __global__ function).*(separate compilation|__global__)|cudaCDP2"
)


def library(arch: Architecture) -> Path:
    limits = {
        "ARCH": arch.number,
        "SM_THREADS": arch.threads,
        "SM_BLOCKS": arch.blocks,
        "SM_SHARED": arch.shared,
        "SM_RESERVED": arch.reserved_shared,
    }
    files = [for_emulator.FOLDER / "emulator.h", *(FOLDER / f"{name}.h" for name in PARTS.split())]
    text = "".join(f'#line 1 "{path.name}"\n{path.read_text(encoding="utf-8")}' for path in files)
    options = [f"-I{nvcc.headers()}", *(f"-D{name}={value}" for name, value in limits.items())]
    return host.compile_library(text, options, [for_emulator.runtime()])


def compile_options(optimized: bool = False) -> list[str]:
    """Only an optimizing compiler knows the size of an array behind a pointer. Merged calls lose lines."""
    version = zlib.crc32(HEADER.read_bytes())  # for the keys of cached builds
    return [
        f"-I{HEADER.parent}",
        f"-DKERNELLAB_HEADER={version}",
        "-Xcompiler=-fno-optimize-sibling-calls,-fno-crossjumping,-fno-tree-tail-merge",
        *([] if optimized else ["-Xcompiler=-O1"]),
    ]


def link_options(arch: Architecture) -> list[str]:
    return [f"-Xlinker={library(arch)}", *(f"-Xlinker=--wrap={name}" for name in WRAPPED.split())]


def refusal(log: str) -> str | None:
    """Why the emulator cannot run a program, if that is why it did not build."""
    if re.search(r'texture is not a template|identifier "(texture|cudaBindTexture\w*)" is undefined', log):
        return "It uses texture references, which CUDA 12 removed. The emulator leaves out all textures."
    if re.search(DEVICE_LAUNCH, log):
        return "The emulator leaves out dynamic parallelism: a kernel here launches another. Use a GPU."
    names = sorted({"".join(groups).replace("CUBLAS", "cublas") for groups in MISSING.findall(log)})
    for pattern, feature in LEFT_OUT.items():
        if used := [name for name in names if re.match(pattern, name)]:
            return f"The emulator leaves out {feature}, and this code uses {', '.join(used[:3])}. Use a GPU."
    if "Unresolved extern function" in log:
        return f"A kernel calls {names[0]}, which its file does not define. Device code is not linked here."
    return None
