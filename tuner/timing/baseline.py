"""The plain sequential loop nest in C, timed on one core."""

import ctypes
import time

from tuner.compile import host
from tuner.devices.emulator import Emulator
from tuner.validate.validator import Validator
from tuner.verdict import Status, Timing, Verdict
from variants import Problem
from variants.header.reading import INCLUDE_FOLDER

TIMED_FLOPS = 10**8  # the loop's time is linear in the batch, so a few images stand for all
REPEATS = 3


def has_baseline(problem: Problem) -> bool:
    """C has no 16-bit floats."""
    is_plain = problem.real.itemsize >= 4 and problem.layout == "nchw"
    return (
        is_plain
        and bool(host.compiler())
        and (problem.operation.folder / "reference" / "baseline.c").exists()
    )


def time_baseline(problem: Problem) -> Verdict:
    images = max(1, min(problem.batch, TIMED_FLOPS * problem.batch // problem.flops))
    part = problem.at_batch(images)
    code = (problem.operation.folder / "reference" / "baseline.c").read_text()
    epilogue = (INCLUDE_FOLDER / "epilogue.cuh").read_text()
    # Sizes are variables, as in a lab's own loop, so that the compiler does not specialise it.
    sizes = "".join(
        f"{'constexpr ' * (name == 'ACTIVATION')}long {name} = {size};\n" for name, size in part.shape.items()
    )
    types = f"#include <math.h>\n#define __device__\nusing real = {problem.real.c_type};\n"
    text = f'{types}{epilogue}{sizes}extern "C" {{\n{code}}}'
    loop = ctypes.CDLL(str(host.compile_library(text, ["-O2"]))).baseline
    validator = Validator(Emulator(), part)
    addresses = {name: buffer.address for name, buffer in validator.tensors.items()}
    args = [ctypes.c_void_p(addresses.get(name)) for name in part.operation.declared]
    samples_us = []
    for _ in range(REPEATS if part.flops <= TIMED_FLOPS else 1):
        start = time.perf_counter()
        loop(*args)
        samples_us.append((time.perf_counter() - start) * 1e6 * problem.batch / images)
    message = "" if images == problem.batch else f"timed at batch {images} and scaled"
    return Verdict(
        Status.OK, message, validator.verify(validator.tensors, validator.first), timing=Timing.of(samples_us)
    )
