"""Takes out of CUDA source what means something only inside the lab."""

import re
from collections.abc import Iterable, Iterator

GUARD = re.compile(r"\s*#\s*if(n?)def\s+KERNELLAB_EMULATOR\b")
DIRECTIVE = re.compile(r"\s*#\s*(if|else|endif)")
IS_EMULATED = re.compile(r"defined\s*(?:\(\s*KERNELLAB_EMULATOR\s*\)|KERNELLAB_EMULATOR\b)")
# Strings are matched too, so that a // within one is not taken for a comment.
COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|(^[ \t]*//[^\n]*\n|[ \t]*//[^\n]*|/\*.*?\*/)', re.M | re.S)
LAB_WORDS = re.compile("kernellab|emulator", re.IGNORECASE)


def plain_cuda(text: str) -> str:
    """As a GPU's compiler sees it, without the emulator's branches and the comments about them."""
    text = IS_EMULATED.sub("0", "\n".join(_lines_for_a_gpu(text.split("\n"))))
    return re.sub(r"\n{3,}", "\n\n", COMMENT.sub(_without_the_lab, text))


def _without_the_lab(found: re.Match[str]) -> str:
    """A line of comment keeps the sentences before the one that speaks of the lab."""
    if not found[1] or not (word := LAB_WORDS.search(comment := found[1])):
        return found[0]
    before, stop, _ = comment[: word.start()].rpartition(". ")
    return f"{before}.{comment[len(comment.rstrip()) :]}" if stop and "/*" not in before else ""


def _lines_for_a_gpu(lines: Iterable[str]) -> Iterator[str]:
    # For each open #if: whether a GPU takes this branch of a guard, or None if it is no guard.
    taken: list[bool | None] = []
    for line in lines:
        directive = found[1] if (found := DIRECTIVE.match(line)) else None
        if directive == "if":
            taken.append(bool(guard[1]) if (guard := GUARD.match(line)) else None)
        belongs_to_guard = bool(directive and taken and taken[-1] is not None)
        if not belongs_to_guard and False not in taken:
            yield line
        if directive == "else" and belongs_to_guard:
            taken[-1] = not taken[-1]
        if directive == "endif" and taken:
            taken.pop()
