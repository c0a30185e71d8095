"""The one exception that the command line shows without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the fix."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown name": the nearest known name, or all of them."""
    names = list(known)
    by_lower_case = {other.lower(): other for other in names}
    if close := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[close[0]]}?"
    return f"Choose from {', '.join(names)}." if names else "There are none."
