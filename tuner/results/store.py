"""A results folder: JSON Lines files that are only ever appended to, one for each writer."""

import hashlib
import json
import logging
import os
import re
import secrets
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from tuner.results.records import Record
from variants import UserError, load_variant
from variants.errors import option
from variants.files import as_input
from variants.model.operation import OWN
from variants.model.operations import known_operation

_warn_once = cache(logging.getLogger("kernellab").warning)

KIND = re.compile(rb'"kind": ?"(\w+)"')


class Store:
    """The folder is made on the first write. Folders merge by copying their files together."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self._own_file = self.folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}.jsonl"
        self._parsed: dict[bytes, Record] = {}
        self._lock = threading.Lock()

    def read(self, kinds: Collection[str] = ()) -> list[Record]:
        """All records, oldest first. One that is in several files counts once.

        Given `kinds`, the lines of other kinds are not even parsed.
        """
        if self.folder.exists() and not self.folder.is_dir():
            raise UserError(f"{self.folder} is a file. Give {option('results')} a folder.")
        found: dict[bytes, Record] = {}
        for path in sorted(self.folder.rglob("*.[jJ][sS][oO][nN][lL]")):
            if not path.name.startswith("."):
                found.update(self._read_file(path, kinds))
        self._parsed = found
        return sorted(_with_known_operations(found.values()), key=lambda record: record.created)

    def append(self, record: Record) -> Record:
        """When this returns, the record is on disk."""
        line = json.dumps(record.to_json(), separators=(",", ":")) + "\n"
        with self._lock, self._writing(), self._own_file.open("ab", buffering=0) as file:
            length = file.tell()
            try:
                data = line.encode()
                while data:
                    data = data[file.write(data) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(length)  # so that a later record does not follow half a line
                raise
        return record

    @contextmanager
    def exclusively(self, name: str, on_wait: Callable[[], None]) -> Iterator[None]:
        """Waits for any other process that holds this name in this folder."""
        import fcntl  # which Windows lacks

        with self._writing():
            (locks := self.folder / ".locks").mkdir(exist_ok=True)
            file = (locks / hashlib.sha256(name.encode()).hexdigest()[:16]).open("w")
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(file, fcntl.LOCK_EX)
            yield

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            raise UserError(
                f"Cannot write to {self.folder}: {error.strerror}. What is stored there is safe; "
                f"make room or choose other {option('results')}, and run the command again."
            ) from None

    def _read_file(self, path: Path, kinds: Collection[str]) -> Iterator[tuple[bytes, Record]]:
        try:
            lines = as_input(path).read_bytes().splitlines(keepends=True)
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from None
        for number, whole_line in enumerate(lines, start=1):
            if kinds and (kind := KIND.search(whole_line)) and kind[1].decode() not in kinds:
                continue
            if (line := whole_line.strip()) in self._parsed:
                yield line, self._parsed[line]
            elif line:
                try:
                    values = json.loads(line.decode("utf-8-sig"))
                except (ValueError, RecursionError):
                    if not whole_line.endswith((b"\n", b"\r")):
                        return  # its writer was stopped, or is still writing
                    raise UserError(f"{path}:{number} is not JSON. Mend the line, or delete it.") from None
                yield line, _in_this_copy(Record.from_json(values, f"{path}:{number}"), path.parent)


def _with_known_operations(records: Collection[Record]) -> list[Record]:
    """Loads users' operations, which their variants name. The records of one that is gone are left out."""
    paths: dict[str, set[str]] = {}
    for record in records:
        if (op := record.layer.partition(":")[0]).lower().endswith((".py", "()")):
            paths.setdefault(op, set()).add(record.path)
    gone = set()
    for op, files in paths.items():
        for file in sorted(files):
            if op not in OWN:
                with suppress(UserError):
                    load_variant(file)
        try:
            known_operation(op)
        except UserError as error:
            cause = "It was defined in another Python process." if op.endswith("()") else error
            _warn_once(f"The results of {op} are left out. {cause}")
            gone.add(op)
    return [record for record in records if not gone or record.layer.partition(":")[0] not in gone]


def _in_this_copy(record: Record, folder: Path) -> Record:
    """Where a project was copied with its results, they speak of the copy's variants."""
    if record.relative_path and (file := folder / record.relative_path).is_file():
        return replace(record, path=str(file.resolve()))
    return record
