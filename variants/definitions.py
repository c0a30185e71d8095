"""The #defines and constants of code that has no header, which `--param` can give other values."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby

from variants.errors import UserError, option, suggestion
from variants.header.text import Line
from variants.header.tokens import without_comments
from variants.space import Config, Value

DEFINITION = re.compile(
    r"""^\s*(?: \#\s*define\s+(?P<macro>\w+)\s+
              | (?:static\s+)?const(?:expr)?\s[\w\s]*?(?P<constant>\w+)\s*=\s* )
        (?P<value>[^\s;/](?:[^;/\\]|/(?![/*]))*?) \s*(?:;|//|/\*|$)""",
    re.VERBOSE,
)
VALUES = re.compile(r"[\w.+*()<>, -]*\w[\w.+*()<>, -]*")


class Definitions:
    """A constant counts if it stands outside any function, or its value is a plain number."""

    def __init__(self, owner: str, lines: Sequence[Line]) -> None:
        self._owner = owner
        self._names: dict[Line, str] = {}
        for _, group in groupby(lines, key=lambda line: line.file):
            of_file = list(group)
            code = without_comments("\n".join(line.text for line in of_file), keep_strings=True).split("\n")
            for line, found in zip(of_file, map(DEFINITION.match, code), strict=False):
                if found and (found["macro"] or not line.text[0].isspace() or found["value"].isdigit()):
                    self._names[line] = found["macro"] or found["constant"]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self._names.values()))

    def present_values(self, names: Sequence[str]) -> Config:
        """Returns the values that the files have."""
        found = {name: DEFINITION.match(line.text) for line, name in reversed(self._names.items())}
        return Config({name: _value(match["value"]) for name in names if (match := found[name])})

    def parse(self, texts: Sequence[str], given_as: str = "param") -> dict[str, tuple[Value, ...]]:
        """Reads texts like `TILE_WIDTH=8,16,32`."""
        params: dict[str, list[Value]] = {}
        for text in texts:
            name, _, listed = (part.strip() for part in text.partition("="))
            if not re.fullmatch(r"\w+", name) or not VALUES.fullmatch(listed):
                raise UserError(
                    f"{option(given_as)} takes a name and its values, like TILE_WIDTH=16, not {text!r}."
                )
            if name not in self.names:
                hint = suggestion(name, self.names) if self.names else ""
                raise UserError(f"{self._owner} has no #define {name}. {hint}".strip())
            params.setdefault(name, []).extend(map(_value, filter(None, map(str.strip, listed.split(",")))))
        return {name: tuple(dict.fromkeys(values)) for name, values in params.items()}

    def changed_lines(self, config: Mapping[str, Value]) -> dict[Line, Line]:
        changes = {}
        for line, name in self._names.items():
            if name in config and (found := DEFINITION.match(line.text)):
                start, end = found.span("value")
                changes[line] = line._replace(text=f"{line.text[:start]}{config[name]}{line.text[end:]}")
        return changes


def _value(text: str) -> Value:
    return int(text) if re.fullmatch(r"[1-9]\d*|0", text) else text
