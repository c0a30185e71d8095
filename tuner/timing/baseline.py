"""The plain sequential loop nest in C, timed on one core."""

import ctypes
import time

from tuner.compile import host
from tuner.devices.emulator import Emulator
from tuner.validate.validator import Validator
from tuner.verdict import Status, Timing, Verdict
from variants import Problem

TIMED_FLOPS = 10**8  # the loop's time is linear in the batch, so a few images stand for all
REPEATS = 3


def has_baseline(problem: Problem) -> bool:
    return bool(host.compiler()) and (problem.operation.folder / "reference" / "baseline.c").exists()


def time_baseline(problem: Problem) -> Verdict:
    images = max(1, min(problem.batch, TIMED_FLOPS * problem.batch // problem.flops))
    part = problem.at_batch(images)
    code = (problem.operation.folder / "reference" / "baseline.c").read_text()
    text = f'typedef {problem.precision.c_type} real;\nextern "C" {{\n{code}}}'
    loop = ctypes.CDLL(str(host.compile_library(text, ["-O2"]))).baseline
    validator = Validator(Emulator(), part)
    args = [ctypes.c_void_p(validator.tensors[name].address) for name in part.tensors]
    samples_us = []
    for _ in range(REPEATS if part.flops <= TIMED_FLOPS else 1):
        start = time.perf_counter()
        loop(*args, *map(ctypes.c_long, part.shape.values()))
        samples_us.append((time.perf_counter() - start) * 1e6 * problem.batch / images)
    message = "" if images == problem.batch else f"timed at batch {images} and scaled"
    return Verdict(
        Status.OK, message, validator.verify(validator.tensors, validator.first), timing=Timing.of(samples_us)
    )
