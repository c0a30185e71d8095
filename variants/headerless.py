"""Files that are judged as they are. They have no header, so their own #defines are their parameters."""

import codecs
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from variants.definitions import Definitions
from variants.errors import UserError
from variants.header.text import PACKAGE, Body, Line, read_bytes
from variants.header.variant import Scope, Variant
from variants.space import Config, Value

MayRead = Callable[[Path], bool] | None


@dataclass(frozen=True, eq=False)
class Headerless(Variant):
    """A configuration gives some of its `#define`s other values. The empty one is the file as it is."""

    may_read: MayRead = None  # set for a stranger's file, which is also built and run confined

    has_own_host_code = True

    @property
    def is_confined(self) -> bool:
        return bool(self.may_read)

    def offers(self, config: Config) -> bool:
        return config.keys() <= set(self._definitions.names)

    def in_order(self, config: Config) -> Config:
        return config

    def parse_config(self, text: str, default: Config) -> Config:
        params = self._definitions.parse([part for part in text.split(",") if part.strip()], "config")
        return Config({name: values[0] for name, values in params.items()})

    def with_params(self, texts: Sequence[str]) -> Self:
        return replace(self, params=self._definitions.parse(texts), _spaces={})

    def lines(self, config: Mapping[str, Value]) -> list[Line]:
        changes = self.changed_lines(config)
        return [changes.get(line, line) for line in self._lines]

    def code(self, scope: Scope, config: Config) -> list[Line]:
        return self.lines(config)

    def changed_lines(self, config: Mapping[str, Value]) -> dict[Line, Line]:
        return self._definitions.changed_lines(config) if config else {}

    @cached_property
    def _lines(self) -> list[Line]:
        return self.body.lines({})

    @cached_property
    def _definitions(self) -> Definitions:
        return Definitions(self.name, self._lines)


def body_of(path: Path, may_read: MayRead = None, folders: Sequence[Path] = ()) -> Body:
    return Body(path, read_source(path, may_read), list(folders), partial(read_source, may_read=may_read))


def read_source(path: Path, may_read: MayRead = None) -> str:
    """Reads a file in any encoding, since comments come in many and a compiler takes them all."""
    if may_read and not path.is_relative_to(PACKAGE / "include") and not may_read(path):
        raise UserError(
            f"{path.name} is not a source file in the submission's own folder, so it is not read."
        )
    raw = read_bytes(path)
    encoding = "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    return re.sub(r"\r\n?", "\n", raw.decode(encoding, "replace"))
