"""Whole programs on the emulator: a right one runs, and each mistake is found at its line."""

import re
from pathlib import Path

import pytest

from tuner.programs.building import LeftOut
from tuner.programs.program import Program
from tuner.programs.running import emulate
from variants import UserError

SOURCE = Path(__file__).with_name("mistakes.cu")
MISTAKES = {
    "direction": "destination of cudaMemcpy, values, is device memory.*direction",
    "long-copy": "values, has 400 bytes, so 400 from offset 4 go past",
    "small-host": "destination of cudaMemcpy has 40 bytes",
    "small-local": "source of cudaMemcpy has 12 bytes, so 400",
    "long-symbol": "has 8 bytes, so 12",
    "long-memset": "has 400 bytes, so 401",
    "host-read": "accesses values, which is device memory",
    "plain-free": "pinned. Use cudaFreeHost",
    "unnoticed": "launch of scale failed.*2000.*cudaGetLastError",
    "much-shared": "50000 bytes of dynamic shared memory",
    "overrun": "element 100 of values",
    "host-pointer": "Argument 1 points to host memory",
    "local-pointer": "Argument 1 points to host memory",
    "barrier": "divergent barrier",
    "race": "(?i)race.*values|values.*race",
    "assert": "value > 0",
    "freed-copy": "values, was freed at .*mistakes.cu:78",
    "freed-read": "pinned, which was freed at .*mistakes.cu:79",
    "freed-twice": "values, which was freed",
    "old-stream": "stream was destroyed",
    "freed-argument": "values.*freed|freed.*values",
}


@pytest.fixture(scope="module")
def program():
    return SOURCE


def test_a_right_program_runs(program):
    outcome = emulate(Program(program, args=["none"]))
    assert (outcome.status, outcome.faults, outcome.notes) == (0, [], [])
    assert outcome.output == "3 1 1 sm_90\n"


def test_a_program_that_handles_its_error_keeps_its_status(program):
    outcome = emulate(Program(program, args=["noticed"]))
    assert (outcome.status, outcome.faults) == (7, [])
    assert "its grid is 0 along x" in outcome.notes[0]


def test_a_signal_is_named(program):
    outcome = emulate(Program(program, args=["abort"]))
    assert (outcome.status, outcome.notes) == (134, ["The program was ended by a signal: Aborted."])


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_found_at_its_line(program, mistake):
    lines = enumerate(SOURCE.read_text().splitlines(), start=1)
    (number,) = [number for number, line in lines if mistake in line.partition(" // ")[2].split()]
    outcome = emulate(Program(program, args=[mistake]))
    (fault,) = outcome.faults
    assert outcome.status == 1
    assert re.search(rf"mistakes.cu:{number}\b", fault.message)
    assert re.search(MISTAKES[mistake], fault.message, re.DOTALL)


@pytest.mark.parametrize(
    ("code", "kind", "says"),
    [
        ("/* kernellab\nop = 'conv'\n*/", UserError, "a variant.*check"),
        ("__device__ void f();\n__global__ void a() { f(); }", LeftOut, "Device code is not linked"),
        ("int main() { cudaDestroyTextureObject(0); }", LeftOut, "textures"),
        ("#include <cuda.h>\nint main() { cuInit(0); }", LeftOut, "driver API.*cuInit"),
        ("int main() { cudaGraphicsMapResources(0, 0); }", LeftOut, "graphics"),
        ("__global__ void a() {}\n__global__ void b() { a<<<1, 1>>>(); }", LeftOut, "dynamic parallelism"),
        ("void elsewhere();\nint main() { elsewhere(); }", UserError, r"elsewhere\(\).*--source"),
        ('#include "mine.h"', UserError, "mine.h(?s:.*)--include"),
    ],
)
def test_refusals(code, kind, says, tmp_path):
    source = tmp_path / ("my program.cu" if "__global__" in code else "quicker.cpp")
    source.write_text(f"#include <cuda_runtime_api.h>\n{code}")
    with pytest.raises(kind, match=says):
        emulate(Program(source))
