"""`values.txt`: for each tensor a line like `conv1.bias: torch.Size([6])`, then its values in C order."""

import re
from array import array
from dataclasses import dataclass, field
from math import prod
from pathlib import Path

import numpy as np

from experiments.data.text import numbered_lines, parse_numbers
from variants import UserError
from variants.model.operation import Array

HEADER = re.compile(r"([\w.]+)\s*:\s*torch\.Size\s*\(\s*\[([\d\s,]*)\]\s*\)(.*)")
SIZE = re.compile(r"\d{1,18}")
MAX_DIMENSIONS = 8


@dataclass
class _Section:
    place: str
    shape: tuple[int, ...]
    values: "array[float]" = field(default_factory=lambda: array("d"))


def read_values_txt(path: Path, content: bytes) -> dict[str, Array]:
    sections: dict[str, _Section] = {}
    section = None
    for place, line in numbered_lines(path, content):
        if header := HEADER.match(line):
            name, sizes, line = header.groups()
            if name in sections:
                raise UserError(f"{place}: {name} is also at {sections[name].place}. Delete one of the two.")
            section = sections[name] = _Section(place, tuple(map(int, SIZE.findall(sizes))))
        if not section:
            raise UserError(f"{place}: expected a header like conv1.weight: torch.Size([6, 3, 5, 5]).")
        section.values.extend(parse_numbers(place, line))
    return {name: _tensor(name, section) for name, section in sections.items()}


def _tensor(name: str, section: _Section) -> Array:
    if len(section.shape) > MAX_DIMENSIONS or 0 in section.shape:
        raise UserError(f"{section.place}: no layer has the shape of {name}. Mend its header.")
    claimed, held = prod(section.shape), len(section.values)
    if claimed != held:
        raise UserError(
            f"{section.place}: {name} claims {claimed:,} values, but {held:,} follow. "
            "Mend the section, or copy the file again."
        )
    return np.array(section.values).reshape(section.shape)
