"""A winner as one CUDA file that needs nothing but nvcc."""

import math
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from experiments.winners import Choice
from kernellab.export.arguments import is_absent
from kernellab.export.choice import choose
from kernellab.export.self_check import self_check_of
from tuner import Judge, Status
from tuner.checking.real_size import check_at_any_size
from tuner.compile import Binary
from tuner.devices.cuda.card import cards, local_architecture
from tuner.runtime.tensor_maps import data_type
from variants import Problem, UserError, Variant
from variants.arguments import pack
from variants.cards import Architecture
from variants.header.tensor_map import TensorMap
from variants.header.tokens import defined_macros
from variants.model.precision import DTYPES
from variants.source import COMPILER_OPTIONS, Launch

SEAL = "// Written by kernellab export, which replaces this file only while it has the checksum "
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)


def export_source(
    problem: Problem,
    results: Path,
    variant: Variant | None = None,
    arch: Architecture | None = None,
    name: str = "",
) -> str:
    """Returns the kernel, a C launcher and a self-check. `arch` defaults to the card's, or else Hopper."""
    choice, binary = choose(problem, results, arch or local_architecture(), variant)
    source = binary.source
    if source.compiler_options or any(isinstance(a, bytes) for each in source.launches for a in each.args):
        raise UserError(
            f"{choice.variant.name} has compiler options or passes a struct, so it cannot be exported."
        )
    if not choice.variant.is_built_in:
        _require_right(choice, problem, source.arch)
    launches = (*source.prepare, *source.launches)
    weights = problem.with_role("weight")
    maps = list(dict.fromkeys(arg for each in launches for arg in each.args if isinstance(arg, TensorMap)))
    spelling = _Spelling(binary, maps)
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"array": spelling.array, "arguments": spelling.arguments, "type": spelling.type}
    environment.filters |= {"number": _number, "data_type": lambda m: data_type(m, source.dtype_of(m.of))}
    types = {DTYPES[name].header for name in DTYPES if name in spelling.dtypes}
    text = environment.get_template("file.cu.j2").render(
        name=name or c_name(problem),
        problem=problem,
        choice=choice,
        source=source,
        # They go first, outside the kernel's namespace and out of reach of its macros.
        includes=sorted({*INCLUDE.findall(source.text), *types, "cuda.h" if maps else ""} - {""}),
        macros=dict.fromkeys(defined_macros(source.text)),
        weights=[tensor.name for tensor in weights],
        absent=[tensor.name for tensor in weights if is_absent(tensor)],
        outputs=[tensor.name for tensor in problem.with_role("output")],
        inputs=[tensor.name for tensor in problem.with_role("input") if not tensor.is_updated],
        maps=maps,
        # A template's arguments may be names that only the kernel's namespace has.
        instances={each.kernel: f"instance_{n}" for n, each in enumerate(launches) if "<" in each.kernel},
        shared={each.kernel: each.shared for each in sorted(launches, key=lambda e: e.shared) if each.shared},
        check=self_check_of(problem),
        options=_nvcc_options(source.arch),
    )
    return text + _seal(text)


def is_unedited_export(path: Path) -> bool:
    """Says whether writing over the file would lose nothing."""
    text = path.read_text(encoding="utf-8", errors="replace")
    code = text.rpartition(SEAL)[0]
    return not text or text == code + _seal(code)


def c_name(problem: Problem, out: Path | None = None) -> str:
    """Returns what the launcher's names start with: the layer's name or, for a bare shape, the file's."""
    if not problem.operation.is_built_in:
        return problem.operation.function.__name__
    name = out.stem if out and ":" in problem.workload else problem.workload
    return re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII)


def _seal(text: str) -> str:
    return f"{SEAL}{zlib.crc32(text.encode()):08x}\n"


def _require_right(choice: Choice, problem: Problem, arch: Architecture) -> None:
    """Refuses a kernel that is wrong. A card runs the real size, and the emulator sees races."""
    has_card = any(card.arch.number == arch.number for card in cards()[:1])
    for device in ("emulator", "cuda") if has_card else ("emulator",):
        with Judge(device, arch=arch) as judge:
            verdict = check_at_any_size(judge, choice.variant, problem, choice.config)
        if verdict.status not in (Status.OK, Status.NOT_CHECKED):
            raise UserError(
                f"{choice.variant.name} is not exported: it is {verdict.status}. {verdict.message}"
            )


class _Spelling:
    """A source's arrays and arguments, in the launcher's C++."""

    def __init__(self, binary: Binary, maps: list[TensorMap]) -> None:
        self._binary, self._source, self._maps = binary, binary.source, maps
        arrays = (*self._source.problem.tensors, *self._source.workspaces)
        self.dtypes = {self._source.dtype_of(name).name for name in arrays}

    def array(self, name: str) -> str:
        is_given_to_run = any(t.name == name for t in self._source.problem.with_role("input", "output"))
        return name if is_given_to_run else f"layer->{name}"

    def type(self, name: str) -> str:
        return _c_type(self._source.dtype_of(name))

    def arguments(self, launch: Launch) -> str:
        packed = pack(launch.args, self._binary.parameters[launch.kernel], lambda _: 0, lambda _: b"")
        return ", ".join(map(self._argument, launch.args, packed))

    def _argument(self, argument: object, packed: Any) -> str:
        if isinstance(argument, TensorMap):
            return f"map_{self._maps.index(argument)}"
        if argument is None or isinstance(argument, str):
            return self.array(argument) if argument else "(void*)nullptr"
        number = _number(packed.item())
        return number if packed.dtype == np.int32 else f"{_c_type(packed.dtype)}({number})"


def _c_type(dtype: np.dtype[Any]) -> str:
    return DTYPES[dtype.name].c_type if dtype.name in DTYPES else f"{dtype.name}_t".replace("bool_t", "bool")


def _number(value: float) -> str:
    if isinstance(value, int):
        return f"{value:d}u" if value >= 2**63 else f"{value:d}"
    return repr(value) if math.isfinite(value) else repr(value).upper().replace("INF", "INFINITY")


def _nvcc_options(arch: Architecture) -> str:
    number = "90a" if arch.number == 90 else arch.number  # the target that the kernel was tuned for
    return " ".join([*COMPILER_OPTIONS, "-O2", f"-gencode arch=compute_{number},code=sm_{number}"])
