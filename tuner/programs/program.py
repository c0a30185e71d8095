"""A user's program: its files, and how it is built and run."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from variants import Config, UserError
from variants.definitions import Definitions
from variants.errors import option
from variants.header.text import MAX_FILE_BYTES, Line
from variants.headerless import read_source

SOURCES = ".cu", ".cpp", ".cc", ".cxx", ".c"
CODE = *SOURCES, ".h", ".hpp", ".cuh", ".hh", ".inc", ".inl"
MAKEFILES = "GNUmakefile", "makefile", "Makefile"
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^">]+)[">]', re.MULTILINE)
MAIN = re.compile(r"^\s*(?:int\s+|auto\s+)?main\s*\(", re.MULTILINE)
MOST_BYTES, MOST_FILES = 2**31, 20_000
COMPILED = b"\x7fELF"
MADE_BY_CMAKE = "CMAKE generated file"  # it has the paths of its author's machine
CMAKE = "cmake -S . -B build $KERNELLAB_CMAKE && cmake --build build --parallel $(nproc)"


class NothingToBuild(UserError):
    pass


@dataclass(frozen=True)
class Program:
    path: Path  # a folder, or the file with main()
    build: str = ""  # shell commands; by default, they follow from the files
    run: str = ""
    args: Sequence[str] = ()  # for the default executable
    sources: Sequence[Path] = ()  # further files, and
    includes: Sequence[Path] = ()  # folders of headers
    config: Config = field(default_factory=Config)  # other values for its #defines
    executable: str = ""  # the name of what is built without a Makefile or a command

    @property
    def name(self) -> str:
        return self.path.stem if self.path.is_file() else self.path.name

    @property
    def is_folder(self) -> bool:
        return self.path.is_dir()

    @cached_property
    def root(self) -> Path:
        """The folder that its copy stands for."""
        if self.is_folder:
            return self.path
        return Path(os.path.commonpath([file.parent for file in self.files]))

    @cached_property
    def files(self) -> list[Path]:
        """All that is copied: a folder without what was built in it, or a file with all that it includes."""
        for missing in (path for path in (self.path, *self.sources) if not path.exists()):
            raise UserError(f"There is no file {missing}.")
        for missing in (folder for folder in self.includes if not folder.is_dir()):
            raise UserError(f"There is no folder {missing}.")
        for source in self.sources if self.is_folder else (self.path, *self.sources):
            _require_source(source)
        return list(self._within_limits() if self.is_folder else self._included())

    @cached_property
    def digest(self) -> str:
        """It changes with any file, data included."""
        digest = hashlib.sha256(repr((self.build, list(map(str, self.includes)))).encode())
        for file in dict.fromkeys([*self.files, *self.sources]):
            with file.open("rb") as content:
                digest.update(os.path.relpath(file, self.root).encode(errors="replace"))
                digest.update(hashlib.file_digest(content, "sha256").digest())
        return digest.hexdigest()[:20]

    @cached_property
    def code(self) -> dict[Path, str]:
        return {file: _text(file) for file in self.files if file.suffix.lower() in CODE}

    @cached_property
    def definitions(self) -> Definitions:
        numbered = ((file, enumerate(text.split("\n"), start=1)) for file, text in self.code.items())
        lines = [Line(text, str(file), number) for file, texts in numbered for number, text in texts]
        return Definitions(self.name, lines)

    @property
    def build_command(self) -> str:
        if self.build:
            return self.build
        makefiles = (self.path / name for name in MAKEFILES if (self.path / name).is_file())
        if any(MADE_BY_CMAKE not in read_source(makefile) for makefile in makefiles):
            return "make -j$(nproc) || make"  # not every Makefile has all of its dependencies
        if self.is_folder and (self.path / "CMakeLists.txt").is_file():
            return CMAKE
        own = [file for file in self.files if file.suffix in SOURCES] if self.is_folder else [self.path]
        if not own:
            raise NothingToBuild(
                f"{self.path} has no Makefile, CMakeLists.txt or source file. Give {option('build')}."
            )
        return self._plain_build(list(dict.fromkeys([*own, *self.sources])))

    def with_config(self, config: Config) -> "Program":
        return replace(self, config=config)

    def mentions(self, word: str) -> bool:
        return any(word in text for text in self.code.values())

    def edited_files(self) -> Mapping[Path, str]:
        """Returns the text of each file in which the configuration changes a line."""
        texts: dict[Path, list[str]] = {}
        for line in self.definitions.changed_lines(self.config).values() if self.config else ():
            file = Path(line.file)
            texts.setdefault(file, self.code[file].split("\n"))[line.number - 1] = line.text
        return {file: "\n".join(lines) for file, lines in texts.items()}

    def _plain_build(self, sources: Sequence[Path]) -> str:
        """Compiles the files side by side, and links them."""

        def in_the_copy(path: Path) -> str:
            return shlex.quote(
                f"./{path.relative_to(self.root)}" if path.is_relative_to(self.root) else str(path)
            )

        flags = [f"-I{in_the_copy(folder)}" for folder in self.includes]
        if not self.is_folder:  # for a header whose name comes from a macro
            flags.append(shlex.quote(f"-I{self.path.parent}"))
        if any("omp.h" in _text(source) for source in sources):
            flags.append("-Xcompiler=-fopenmp")
        nvcc, objects = " ".join(["nvcc", *flags]), [f"kernellab_{index}.o" for index in range(len(sources))]
        pairs = " ".join(
            f"{in_the_copy(source)} -o {name}" for source, name in zip(sources, objects, strict=True)
        )
        compiling = f"printf '%s\\0' {pairs} | xargs -0 -n 3 -P $(nproc) {nvcc} -c"
        return f"{compiling} && {nvcc} {' '.join(objects)} -o {shlex.quote(self.executable_name)}"

    @property
    def executable_name(self) -> str:
        """By default it is named after the only source file, or the one with main()."""
        own = [file for file in self.code if file.suffix in SOURCES] if self.is_folder else [self.path]
        mains = (file.stem for file in own if len(own) == 1 or MAIN.search(self.code[file]))
        return self.executable or next((name for name in mains if not (self.root / name).is_dir()), "program")

    def _within_limits(self) -> Iterator[Path]:
        total = 0
        for count, file in enumerate(_walk(self.path), start=1):
            if (total := total + file.stat().st_size) > MOST_BYTES or count > MOST_FILES:
                raise UserError(
                    f"{self.path} holds more than {MOST_BYTES >> 30} GiB or {MOST_FILES:,} files, and a "
                    f"program is built in a copy. Move large data out, and name it in {option('run')}."
                )
            yield file

    def _included(self) -> list[Path]:
        files = list(dict.fromkeys([self.path, *self.sources]))
        for file in files:
            for name in INCLUDE.findall(_text(file)):
                places = (Path(os.path.normpath(folder / name)) for folder in (file.parent, *self.includes))
                if (header := next(filter(Path.is_file, places), None)) and header not in files:
                    files.append(header)
        return files


def _text(file: Path) -> str:
    """A very large source file is a table of data."""
    return read_source(file) if file.stat().st_size <= MAX_FILE_BYTES else ""


def _walk(folder: Path) -> Iterator[Path]:
    """Leaves out hidden folders, our own output, and what an earlier build made."""
    for path in sorted(folder.iterdir()):
        if path.is_dir():
            is_ours = (path / "notes.md").exists() and (path / "report.html").exists()
            is_ours |= path.name == "results" and any(path.glob("*.jsonl"))
            if not (is_ours or path.is_symlink() or path.name.startswith(".") or path.name == "CMakeFiles"):
                yield from _walk(path)
        elif path.is_file() and path.name != "CMakeCache.txt":
            with path.open("rb") as file:
                is_compiled = file.read(len(COMPILED)) == COMPILED
            if not is_compiled or ".so" in path.suffixes:
                yield path


def _require_source(source: Path) -> None:
    if source.suffix not in SOURCES or not source.is_file():
        raise UserError(f"{source} is no source file. Its name must end in one of {', '.join(SOURCES)}.")
    if re.search(r"/\*\s*kernellab\s+\w+\s*=", _text(source)):
        raise UserError(f"{source} is a variant, not a whole program. Give it to `check`.")
