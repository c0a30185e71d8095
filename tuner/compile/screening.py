"""Mistakes that are plain from the text, and that a compiler would explain badly or not at all."""

import re

from tuner.verdict import Rejected, Status
from variants import Source
from variants.source import FILE_NAME

NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)  # comments and strings
REFUSED = {
    r"#\s*include\s*<[^>\n]*>": "system headers cannot be included. Remove it: CUDA's functions need none",
    # Rendering has written in every file that it found, and a compiler's own find would not be in the hash.
    r"#\s*include\b": "there is no such file. Put it beside the variant",
    r"<<<|\bint\s+main\s*\(|\bcuda(?:Malloc|Memcpy|Free|DeviceSynchronize)\w*\s*\(": (
        "this is host code. Remove it: kernellab allocates and launches, as the header's [[launch]] says"
    ),
}


def screen(source: Source) -> None:
    code = NOT_CODE.sub(lambda skipped: "\n" * skipped[0].count("\n"), source.text)

    def refuse(found: re.Match[str], advice: str) -> Rejected:
        number = code.count("\n", 0, found.start()) + 1
        place, line = source.locate(f"{FILE_NAME}:{number}"), source.lines[number - 1].text.strip()
        return Rejected(Status.COMPILE_ERROR, f"{place}: `{line[:100]}`: {advice}.")

    for pattern, advice in REFUSED.items():
        if found := re.search(pattern, code):
            raise refuse(found, advice)
    for name in re.findall(
        r"#define (\w+)", "\n".join(line.text for line in source.lines if not line.number)
    ):
        _, *again = re.finditer(rf"#\s*define\s+{name}\b", code)
        if again and not re.search(rf"\b(?:ifndef|undef|defined)\W+{name}\b", code):
            raise refuse(again[0], f"this overrides the {name} that the header sets. Remove it")
