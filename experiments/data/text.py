"""Numbers written as text, with any spacing between them."""

from collections.abc import Iterator
from math import isfinite
from pathlib import Path

from variants import UserError


def numbered_lines(path: Path, content: bytes) -> Iterator[tuple[str, str]]:
    """Yields each line that is not empty, after its place for messages. `#` starts a comment."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from None
    for number, line in enumerate(text.splitlines(), start=1):
        if words := line.partition("#")[0].strip():
            yield f"{path}:{number}", words


def parse_numbers(place: str, line: str) -> Iterator[float]:
    for word in line.split():
        try:
            number = float(word)
        except ValueError:
            raise UserError(
                f"{place}: {word[:30]!r} is not a number. Write numbers like -0.25, with spaces between them."
            ) from None
        if not isfinite(number):
            raise UserError(f"{place}: {word[:30]} is not finite. The run that wrote it went wrong; redo it.")
        yield number
