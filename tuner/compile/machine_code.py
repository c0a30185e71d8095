"""The key of a kernel's time: its instructions, constants, resources and launches, without any name."""

import hashlib
import re
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import astuple, replace
from typing import NamedTuple

from tuner.compile.nvrtc import Cubin
from variants.arguments import Argument
from variants.header.tensor_map import TensorMap
from variants.source import Launch, Source

NO_BITS = 8  # the type of an ELF section that has a size but no bytes
ADDRESS_BANK = ".nv.constant4"  # holds the address of every global variable
SIZED_ATTRIBUTE = 4  # the one format of a kernel's attribute that has more than four bytes
NAMING_ATTRIBUTES = (0x0A, 0x0F)  # the parameters' bank and the external functions, as symbol numbers
PTX_NAME = re.compile(r"(?<![\w$.%])[A-Za-z_$][\w$]*")


class Section(NamedTuple):
    name: str
    size: int
    entry_size: int
    data: bytes


class Symbol(NamedTuple):
    name: str
    section: Section
    offset: int
    size: int


def code_hash(source: Source, cubin: Cubin) -> str:
    """Returns a hash that is equal for two builds if the card would do the same for both."""
    if not cubin.symbols:  # host code decides what is launched, so only its source can stand for it
        return source.digest
    elf = Elf(cubin.path.read_bytes())
    launches = (*source.prepare, *source.launches)
    filled = (name for launch in launches for _, name in launch.constants)
    used = (name for launch in launches for name in (*launch.arrays, *launch.clear))
    arrays = list(dict.fromkeys([*source.problem.tensors, *used, *filled]))

    def numbered(argument: Argument) -> object:
        if isinstance(argument, TensorMap):
            return astuple(replace(argument, of=str(arrays.index(argument.of))))
        return [arrays.index(argument)] if isinstance(argument, str) else argument

    def described(launch: Launch) -> object:
        kernel = cubin.symbols[launch.kernel]
        constants = [(elf.named[cubin.symbols[s]].offset, numbered(name)) for s, name in launch.constants]
        code = elf.kernel(kernel), cubin.usage[kernel].registers
        arguments = [numbered(argument) for argument in (*launch.args, *launch.clear)]
        return code, launch.grid, launch.block, launch.shared, arguments, constants

    workspaces = [
        (source.size_of(name), source.dtype_of(name).name, name in source.zeroed)
        for name in arrays
        if name in source.workspaces
    ]
    # The compiler keeps a global variable for many a `constexpr`, which only its declaration mentions.
    unused = {name for name, count in Counter(PTX_NAME.findall(cubin.ptx)).items() if count == 1}
    parts = len(source.prepare), [*map(described, launches)], workspaces, elf.constants(unused)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


class Elf:
    """The sections and symbols of a cubin."""

    def __init__(self, image: bytes) -> None:
        start, count, names_index = struct.unpack_from("<40xQ12xHH", image)
        headers = list(struct.iter_unpack("<II16xQQ16xQ", image[start : start + 64 * count]))
        names = image[headers[names_index][2] :]
        sections = [
            Section(_string(names, name), size, entry_size, b"" if kind == NO_BITS else image[at : at + size])
            for name, kind, at, size, entry_size in headers
        ]
        self.sections = {section.name: section for section in sections}
        strings = self.sections[".strtab"].data
        self.symbols = [
            Symbol(_string(strings, name), sections[index if index < count else 0], offset, size)
            for name, index, offset, size in struct.iter_unpack("<I2xHQQ", self.sections[".symtab"].data)
        ]
        self.named = {symbol.name: symbol for symbol in self.symbols}

    def kernel(self, name: str) -> list[object]:
        """Returns a kernel's instructions, attributes, own constants and size of shared memory."""
        code = self._contents(self.named[name])
        attributes = list(_attributes(self.sections[f".nv.info.{name}"].data))
        own = (self.sections.get(f".nv.{part}.{name}") for part in ("shared", "constant2"))
        return [code, attributes, *(section and (section.size, section.data) for section in own)]

    def constants(self, unused: set[str]) -> list[object]:
        """Returns what the kernels share: `__constant__` memory, and the global variables that they use."""
        found: list[object] = []
        for name, bank in sorted(self.sections.items()):
            if re.fullmatch(r"\.nv\.constant\d", name):
                targets = [(at, to) for at, _, to in self._relocations(bank) if to.name not in unused]
                found += [(name, at, self._contents(target)) for at, target in targets]
                found += [] if name == ADDRESS_BANK else [(name, bank.data)]
        return found

    def _contents(self, symbol: Symbol, outer: tuple[Symbol, ...] = ()) -> object:
        """Returns a symbol's bytes, and those of all that it points to."""
        if symbol in outer:
            return outer.index(symbol)
        if not symbol.section.name:
            return symbol.name  # the driver supplies it, like vprintf
        start, end = symbol.offset, symbol.offset + (symbol.size or symbol.section.size)
        targets = [
            (at - start, how, self._contents(target, (*outer, symbol)))
            for at, how, target in self._relocations(symbol.section)
            if start <= at < end
        ]
        return end - start, symbol.section.data[start:end], targets

    def _relocations(self, section: Section) -> list[tuple[int, object, Symbol]]:
        """Returns each place where the loader writes an address, how it does so, and whose address it is."""
        found: list[tuple[int, object, Symbol]] = []
        for table in filter(None, (self.sections.get(prefix + section.name) for prefix in (".rel", ".rela"))):
            for at, kind, index, addend in struct.iter_unpack(f"<QII{table.entry_size - 16}s", table.data):
                found.append((at, (kind, addend), self.symbols[index]))
        return sorted(found, key=lambda relocation: relocation[0])


def _string(table: bytes, start: int) -> str:
    return table[start : table.index(0, start)].decode()


def _attributes(data: bytes) -> Iterator[bytes]:
    """Yields a kernel's attributes, such as its parameters' sizes, launch bounds and cluster."""
    while data:
        form, attribute, size = struct.unpack_from("<BBH", data)
        length = 4 + size if form == SIZED_ATTRIBUTE else 4
        if attribute not in NAMING_ATTRIBUTES:
            yield data[:length]
        data = data[length:]
