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
    """Returns the text's tokens. The end of a line is one only where it ends a directive."""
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


def without_comments(text: str, keep_strings: bool = False) -> str:
    """Returns the code alone. Every line keeps its number."""

    def kept(token: re.Match[str]) -> str:
        is_code = token[1] and (keep_strings or not token[1].endswith('"'))
        return token[0] if is_code else "\n" * token[0].count("\n")

    return TOKEN.sub(kept, text)


def defined_macros(text: str) -> list[str]:
    """Returns the name of each `#define`, in order."""
    found = tokens(text)
    triples = zip(found, found[1:], found[2:], strict=False)
    return [name.rstrip("(") for mark, word, name in triples if (mark, word) == ("#", "define")]
