"""Source to binary: a cubin for the GPU, and the PTX behind it for the emulator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tuner.compile import course, for_emulator, host_function, includes, nvrtc, signature, stand_in
from tuner.compile.cache import cached_path
from tuner.compile.errors import HEADER_FILE, rejection
from tuner.compile.limits import check_launches, check_resources
from tuner.compile.machine_code import code_hash
from tuner.compile.nvrtc import CompileError, Cubin
from tuner.compile.screening import screen
from tuner.verdict import Rejected, Resources, Status
from variants import Source
from variants.source import FILE_NAME


@dataclass(frozen=True)
class Binary:
    source: Source
    cubin: Cubin
    resources: Resources | None  # unknown for a host function
    parameters: Mapping[str, tuple[np.dtype[Any] | None, ...]]  # of each kernel; None for all but scalars
    libraries: Sequence[Path] = ()  # that a course file's program loads

    @property
    def kernel_symbols(self) -> tuple[str, ...]:
        """The kernels that its header launches. There are none where host code decides."""
        return tuple(self.cubin.symbols[name] for name in self.source.kernels if name in self.cubin.symbols)

    @cached_property
    def identity(self) -> str:
        """The hash of its machine code and launches, which no name in the source can change."""
        return code_hash(self.source, self.cubin)


def build(source: Source, emulated: bool = False, line_numbers: bool = False) -> Binary:
    """Raises Rejected if the source does not compile or could not be launched."""
    if source.is_function:
        (nothing := cached_path(".ptx")).touch()
        return Binary(source, Cubin(nothing, source.digest, {}, {}, False, ""), None, {source.kernels[0]: ()})
    screen(source)
    if source.course or source.confined:
        return Binary(
            source, course.compile_program(source, emulated), None, {}, course.libraries(source, emulated)
        )
    check_launches(source)
    code = f'#line 1 "{FILE_NAME}"\n{includes.shielded(source)}#line 1 "{HEADER_FILE}"\n'
    if emulated:
        code = for_emulator.with_distinct_barriers(code)
    text = f'#line 1 "{HEADER_FILE}"\n{signature.HELPERS}{code}{signature.probes(source)}'
    options = [*source.compiler_options, *(["--generate-line-info"] if line_numbers or emulated else [])]
    try:
        if source.host:
            cubin = host_function.compile_library(source, text, emulated)
        else:
            cubin = nvrtc.compile_cubin(text, source.arch, [*source.kernels, *source.constants], options)
    except CompileError as error:
        if emulated and source.host and (refusal := stand_in.refusal(str(error))):
            raise Rejected(Status.NOT_CHECKED, refusal) from None
        raise rejection(source, str(error)) from None
    resources = check_resources(source, cubin)
    signature.check_arguments(source, signatures := signature.parameters(source, cubin.ptx))
    scalars = {kernel: tuple(parameter.scalar for parameter in each) for kernel, each in signatures.items()}
    return Binary(source, cubin, resources, scalars)
