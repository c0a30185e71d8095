"""The one exception that the command line shows without a traceback, and parts of its messages."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from traceback import extract_tb

KEYWORDS = "KERNELLAB_KEYWORDS"  # set in the environment, so that workers have it too


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the fix."""

    def _render_traceback_(self) -> list[str]:
        """A notebook shows this in place of a traceback."""
        return [f"UserError: {self}"]


def option(name: str, *values: object) -> str:
    """Spells an option as the user would type it: `--batch 5` in a shell, and `batch=5` in Python.

    Several values are alternatives.
    """
    in_shell = not is_called_from_python()
    words = [str(value) if in_shell else repr(value) for value in values]
    choice = " or ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
    if not in_shell:
        return f"{name}={choice}"
    flag = f"--{name.replace('_', '-')}"
    return flag if choice in ("", "True") else f"{flag} {choice}"


def is_called_from_python() -> bool:
    return KEYWORDS in os.environ


@contextmanager
def options_as_keywords() -> Iterator[None]:
    """Makes `option` spell for a caller in Python."""
    os.environ[KEYWORDS] = "1"
    try:
        yield
    finally:
        os.environ.pop(KEYWORDS, None)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Returns the sentence that follows "unknown name", with the nearest known name or all of them."""
    names = list(known)
    by_lower_case = {other.lower(): other for other in names}
    if close := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[close[0]]}?"
    return f"Choose from {', '.join(names)}." if names else "There are none."


@contextmanager
def blaming_own_code(subject: str, file: str | Path) -> Iterator[None]:
    """Turns an exception in a user's Python into a message with its file and line."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        frames = [
            frame for frame in extract_tb(error.__traceback__) if Path(frame.filename).name == Path(file).name
        ]
        line = frames[-1].lineno if frames else getattr(error, "lineno", None)
        place = f"{file}:{line}" if line else file
        if isinstance(error, UserError):
            raise UserError(f"{place}: {error}" if line else error) from None
        cause = error.msg if isinstance(error, SyntaxError) else error
        raise UserError(f"{place}: {subject}. {type(error).__name__}: {cause}") from None
