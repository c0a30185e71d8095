"""Optuna's journal file, made safe against a worker that is killed while it writes."""

import os
import threading
from contextlib import ExitStack
from pathlib import Path

from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.storages.journal._file import BaseJournalFileLock

from variants.errors import UserError
from variants.files import as_input

ENTRY_START = b'{"op_code"'


def open_journal(path: Path) -> JournalStorage:
    path.parent.mkdir(parents=True, exist_ok=True)
    with as_input(path).open("a+b") as file:
        file.seek(0)
        if not ENTRY_START.startswith(file.read(len(ENTRY_START))):
            raise UserError(f"{path} is not an Optuna journal. Give --storage a new file or a database URL.")
    return JournalStorage(JournalFileBackend(str(path), JournalLock(path)))


class JournalLock(BaseJournalFileLock):
    """A POSIX lock, which dies with its holder. Optuna's own lock files outlive theirs."""

    _threads = threading.Lock()  # POSIX locks do not keep a process's own threads apart

    def __init__(self, journal: Path) -> None:
        self._journal = journal

    def acquire(self) -> bool:
        with ExitStack() as held:
            held.enter_context(self._threads)
            lock = held.enter_context(Path(f"{self._journal}.lockf").open("ab"))
            os.lockf(lock.fileno(), os.F_LOCK, 0)
            self._drop_torn_entry()
            self._held = held.pop_all()
        return True

    def release(self) -> None:
        self._held.close()

    def _drop_torn_entry(self) -> None:
        """Half a line, left by a writer that died, would spoil the entry that follows it."""
        with self._journal.open("r+b") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            if file.read(1) not in (b"", b"\n"):
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
