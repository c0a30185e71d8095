"""Optuna's journal file, made safe against a worker that is killed while it writes."""

import json
import os
import threading
from pathlib import Path
from typing import Any

from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from variants.errors import UserError, option
from variants.files import as_input

ENTRY_START = b'{"op_code"'


def open_journal(path: Path) -> JournalStorage:
    path.parent.mkdir(parents=True, exist_ok=True)
    with as_input(path).open("a+b") as file:
        file.seek(0)
        if not ENTRY_START.startswith(file.read(len(ENTRY_START))):
            raise UserError(
                f"{path} is not an Optuna journal. Give {option('storage')} a new file or a database URL."
            )
    return JournalStorage(JournalFile(path))


class JournalFile(JournalFileBackend):
    """Appends under a POSIX lock, which is released when its process is killed; Optuna's lock files stay.

    There is no fsync: a trial takes an entry for each parameter, and its result is stored elsewhere too.
    """

    _threads = threading.Lock()  # POSIX locks do not keep a process's own threads apart

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._journal = path

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with self._threads, Path(f"{self._journal}.lockf").open("ab") as lock:
            os.lockf(lock.fileno(), os.F_LOCK, 0)
            with self._journal.open("a+b") as file:
                file.seek(max(file.tell() - 1, 0))
                if file.read(1) not in (b"", b"\n"):  # half a line, from a writer that was killed
                    file.seek(0)
                    file.truncate(file.read().rfind(b"\n") + 1)
                file.write("".join(json.dumps(log, separators=(",", ":")) + "\n" for log in logs).encode())
