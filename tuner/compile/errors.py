"""Turns what a compiler printed into a few lines that point at the user's own file."""

import re

from tuner.compile.signature import MARK
from tuner.verdict import Rejected, Status
from variants import Source
from variants.source import FILE_NAME

HEADER_FILE = "header"  # what compilers call the code that is generated from the header
COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
NOT_DEVICE_CODE = {
    r"#\s*include\s*<[^>\n]*>": "system headers cannot be included. Remove it: CUDA's own functions need none",
    r"<<<|\bint\s+main\s*\(|\bcuda(?:Malloc|Memcpy|Free|DeviceSynchronize)\w*\s*\(": (
        "this is host code. Remove it: kernellab allocates and launches, as the header's [[launch]] says"
    ),
}
SHOWN_ERRORS = 3


def refuse_host_code(source: Source) -> None:
    code = COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), source.text)
    for pattern, advice in NOT_DEVICE_CODE.items():
        if found := re.search(pattern, code):
            place = source.locate(f"{FILE_NAME}:{code.count(chr(10), 0, found.start()) + 1}")
            raise Rejected(Status.COMPILE_ERROR, f"{place}: `{found[0]}`: {advice}.")


def rejection(source: Source, log: str) -> Rejected:
    errors = [
        line.strip() for line in log.splitlines() if re.search(r"\b(error|fatal)\b(?!s| detected)", line)
    ]
    if in_code := [line for line in errors if FILE_NAME in line and "uses too much" not in line]:
        advice = "\nMark helper functions __device__, and remove host code." * ("JIT mode" in log)
        return Rejected(Status.COMPILE_ERROR, source.locate("\n".join(in_code[:SHOWN_ERRORS])) + advice)
    if mismatch := re.search(f'{MARK}([^"\n]*)', "\n".join(errors)):
        return Rejected(Status.INVALID, mismatch[1])
    if too_much := re.search(r"uses too much (\w+)[^(\n]*\((0x\w+) bytes, (0x\w+) max", log):
        memory, used, limit = (
            too_much[1].replace("global", "constant"),
            int(too_much[2], 16),
            int(too_much[3], 16),
        )
        advice = " Larger arrays must be `extern __shared__`, sized by `shared`." * (memory == "shared")
        return Rejected(
            Status.INVALID, f"It declares {used:,} bytes of {memory} memory; {limit:,} fit.{advice}"
        )
    if errors and errors[0].startswith(HEADER_FILE):
        cause = errors[0].partition("error: ")[2]
        return Rejected(
            Status.COMPILE_ERROR, f"The header names a kernel or symbol that the code lacks: {cause}"
        )
    return Rejected(Status.COMPILE_ERROR, source.locate("\n".join(errors[:SHOWN_ERRORS]) or log[-500:]))
