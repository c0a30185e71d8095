"""Mistakes that are plain from the text, and that a compiler would explain badly or not at all."""

import re

from tuner.compile.includes import header_macros
from tuner.verdict import Rejected, Status
from variants import Source
from variants.header.tokens import without_comments
from variants.source import FILE_NAME

REFUSED = {
    # A file that the compiler found by itself would not be in the hash.
    r"#\s*include\s*<(?:/|[^>\n]*\.\./)": "write the name of a file of your own in quotes",
}
REFUSED_WITHOUT_HOST = {
    r"<<<|\bint\s+main\s*\(|\bcuda(?:Malloc|Memcpy|Free|DeviceSynchronize)\w*\s*\(": (
        'this is host code. Remove it, or name its function in the header, as in host = "solve"'
    ),
}


def screen(source: Source) -> None:
    code = without_comments(source.text)

    def refuse(found: re.Match[str], advice: str) -> Rejected:
        number = code.count("\n", 0, found.start()) + 1
        place, line = source.locate(f"{FILE_NAME}:{number}"), source.lines[number - 1].text.strip()
        return Rejected(Status.COMPILE_ERROR, f"{place}: `{line[:100]}`: {advice}.")

    for pattern, advice in (REFUSED if source.host else REFUSED | REFUSED_WITHOUT_HOST).items():
        if found := re.search(pattern, code):
            raise refuse(found, advice)
    for name in header_macros(source):
        _, *again = re.finditer(rf"#\s*define\s+{name}\b", code)
        if again and not re.search(rf"\b(?:ifndef|undef|defined)\W+{name}\b", code):
            raise refuse(again[0], f"this overrides the {name} that the header sets. Remove it")
