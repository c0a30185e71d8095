"""C++ text as the compiler sees it: tokens, without comments or spacing."""

import re
from functools import lru_cache

TOKEN = re.compile(
    r"""
      //[^\n]* | /\*.*?\*/
    | ( R"(?P<fence>[^(\s]*)\(.*?\)(?P=fence)"
      | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
      | \#[ \t]*define[ \t]+\w+\(                   # with a space before it, the ( would begin the body
      | \.?\d(?:[eEpP][+-]|'?\w|\.)* | \w+
      | <<=? | >>=? | ->\*? | \+\+ | -- | && | \|\| | :: | \#\# | \.\.\. | [-+*/%&|^=!<>]=
      | \S | \n )
    """,
    re.DOTALL | re.VERBOSE,
)


@lru_cache(maxsize=256)  # configurations of a variant share their code
def tokens(text: str) -> tuple[str, ...]:
    """The end of a line counts only where it ends a directive."""
    found, in_directive = [], False
    for token, _ in TOKEN.findall(text.replace("\\\n", "") + "\n"):
        if token == "\n":
            if in_directive:
                found.append(token)
            in_directive = False
        elif token.startswith("#"):
            in_directive = True
            found += re.findall(r"#+|\w+\(?", token)
        elif token:
            found.append(token)
    return tuple(found)
