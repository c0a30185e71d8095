"""Turns what a compiler printed into a few lines that point at the user's own file."""

import re

from tuner.compile.signature import MARK
from tuner.verdict import Rejected, Status
from variants import Source
from variants.source import FILE_NAME

HEADER_FILE = "header"  # what compilers call the code that is generated from the header
ERROR = re.compile(r"\b(error|fatal)\b(?!s| detected)|undefined reference")
TOO_MUCH = re.compile(r"uses too much (\w+)[^(\n]*\((0x\w+) bytes, (0x\w+) max")
ADVICE = {
    "JIT mode": "Mark helper functions __device__, and remove host code.",
    "open source file": "CUDA has no such file. Put your own beside the variant, and name it in quotes.",
}
SHOWN_ERRORS = 3


def rejection(source: Source, log: str) -> Rejected:
    # NVRTC quotes the line under each message, and that may hold any word.
    errors = [line for line in log.splitlines() if ERROR.search(line) and not line.startswith(" ")]
    if too_much := TOO_MUCH.search(log):
        memory = too_much[1].replace("global", "constant")
        used, limit = int(too_much[2], 16), int(too_much[3], 16)
        advice = (
            " Larger arrays must be `extern __shared__`, sized by `shared`." if memory == "shared" else ""
        )
        message = f"It declares {used:,} bytes of {memory} memory; {limit:,} fit.{advice}"
        return Rejected(Status.INVALID, message)
    if in_code := [line for line in errors if FILE_NAME in line]:
        advice = "".join(f"\n{words}" for sign, words in ADVICE.items() if re.search(sign, log))
        return Rejected(Status.COMPILE_ERROR, source.locate("\n".join(in_code[:SHOWN_ERRORS])) + advice)
    if errors and (mismatch := re.search(f'{MARK}([^"\n]*)', errors[0])):
        return Rejected(Status.INVALID, mismatch[1])
    if errors and errors[0].startswith(HEADER_FILE):
        cause = errors[0].partition("error: ")[2]
        message = f"The header names a kernel or symbol that the code lacks: {cause}"
        return Rejected(Status.COMPILE_ERROR, message)
    return Rejected(Status.COMPILE_ERROR, source.locate("\n".join(errors[:SHOWN_ERRORS]) or log[-500:]))
