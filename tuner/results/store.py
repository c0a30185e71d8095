"""A results folder: JSON Lines files that are only ever appended to, one for each writer."""

import gzip
import hashlib
import json
import os
import re
import secrets
import threading
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from tuner.results.records import Record
from variants import UserError
from variants.errors import option
from variants.files import as_input

KIND = re.compile(rb'"kind": ?"(\w+)"')
LineTest = Callable[[bytes], object]


class Store:
    """The folder is made on the first write. Folders merge by copying their files together."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self._own_file = self.folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}.jsonl"
        self._parsed: dict[bytes, Record] = {}
        self._lock = threading.Lock()

    def read(self, kinds: Collection[str] = (), skipping: LineTest | None = None) -> list[Record]:
        """All records, oldest first. One that is in several files counts once.

        Lines of other `kinds`, and those that `skipping` holds for, are not even parsed.
        """
        if self.folder.exists() and not self.folder.is_dir():
            raise UserError(f"{self.folder} is a file. Give {option('results')} a folder.")
        found: dict[bytes, Record] = {}
        for path in sorted(self.folder.rglob("*.[jJ][sS][oO][nN][lL]*")):
            if not path.name.startswith(".") and path.name.lower().endswith((".jsonl", ".jsonl.gz")):
                found.update(self._read_file(path, kinds, skipping))
        self._parsed = found
        return sorted(found.values(), key=lambda record: record.created)

    def read_file(self, path: Path) -> list[Record]:
        """Returns the records of one file, in its order."""
        return [record for _, record in self._read_file(path, (), None)]

    def append(self, record: Record) -> Record:
        """When this returns, the record is on disk."""
        with self._lock, self._writing(), self._own_file.open("ab", buffering=0) as file:
            length = file.tell()
            try:
                data = _line(record)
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
        with self._writing():
            (locks := self.folder / ".locks").mkdir(exist_ok=True)
            from filelock import FileLock, Timeout  # which warns where there is no flock

            lock = FileLock(locks / hashlib.sha256(name.encode()).hexdigest()[:16])
            try:
                held = lock.acquire(blocking=False)
            except Timeout:
                on_wait()
                held = lock.acquire()
        with held:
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

    def _read_file(
        self, path: Path, kinds: Collection[str], skipping: LineTest | None
    ) -> Iterator[tuple[bytes, Record]]:
        try:
            data = as_input(path).read_bytes()
            lines = (gzip.decompress(data) if path.suffix == ".gz" else data).splitlines(keepends=True)
        except (OSError, EOFError, zlib.error) as error:
            raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
        for number, whole_line in enumerate(lines, start=1):
            if kinds and (kind := KIND.search(whole_line)) and kind[1].decode() not in kinds:
                continue
            if skipping and skipping(whole_line):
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


def write_records(path: Path, records: Iterable[Record]) -> None:
    """Replaces a file of records. One named `*.gz` is compressed, to the same bytes every time."""
    data = b"".join(map(_line, records))
    path.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)


def _line(record: Record) -> bytes:
    return json.dumps(record.to_json(), separators=(",", ":")).encode() + b"\n"


def _in_this_copy(record: Record, folder: Path) -> Record:
    """Points a record at the copy's variant, if the project was copied with its results."""
    if record.relative_path and (file := folder / record.relative_path).is_file():
        return replace(record, path=str(file.resolve()))
    return record
