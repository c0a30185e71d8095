"""Where studies live: in memory, in a journal file or in a database. No message here shows a password."""

import random
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from json import JSONDecodeError
from pathlib import Path

import optuna
import sqlalchemy
from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, InMemoryStorage, RDBStorage
from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError, SQLAlchemyError

from tuner.installation import install_command
from tuner.search.journal import open_journal
from variants.errors import UserError, option

LEASE_S = 30.0
CONNECT_TIMEOUT_S = 10
SETUP_RETRIES = 5
URL_FORM = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
# Wide on purpose: a mistyped URL that was taken for a path would put its password in a file's name.
LIKE_A_URL = re.compile(r"^[\w+]+:|://|:.*@|password=", re.IGNORECASE)


@dataclass(frozen=True)
class Storage:
    """An open storage, which any number of searches can share. Its label is safe to show."""

    label: str
    backend: BaseStorage = field(repr=False)
    lease_s: float = LEASE_S

    @property
    def is_shared(self) -> bool:
        return not isinstance(self.backend, InMemoryStorage)

    def explained(self) -> AbstractContextManager[None]:
        return _explained(self.label)


def open_storage(url: str | None, lease_s: float = LEASE_S) -> Storage:
    """Open an SQLAlchemy URL or a journal file's path; with neither, a storage in memory.

    A worker that has been silent for `lease_s` seconds loses its claims.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if not url:
        return Storage("memory", InMemoryStorage())
    if not LIKE_A_URL.search(url):
        with _explained(url):
            return Storage(url, open_journal(Path(url).expanduser().resolve()), lease_s)
    address = _parse(url)
    label = str(
        sqlalchemy.URL.create(address.drivername, None, None, address.host, address.port, address.database)
    )
    with _explained(label):
        return Storage(label, optuna.storages.get_storage(_open_database(address)), lease_s)


def _parse(url: str) -> sqlalchemy.URL:
    with suppress(ArgumentError, ValueError):
        address = sqlalchemy.make_url(url.strip())
        # After a bare @ in a password, the rest of it would pass for the host.
        if url.count("@") <= 1:
            return address
    raise UserError(f"The storage URL is malformed. Write {URL_FORM}, with %40 for an @ in the password.")


def _open_database(address: sqlalchemy.URL) -> RDBStorage:
    is_postgres = address.get_backend_name() == "postgresql"
    if is_postgres:
        address = address.set(query={"connect_timeout": str(CONNECT_TIMEOUT_S), **address.query})
    try:
        sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool).connect().close()
    except NoSuchModuleError:
        raise UserError(f"{address.drivername}:// is no known kind of database. Write {URL_FORM}.") from None
    except ImportError as error:
        fix = f"Install {error.name}"
        if is_postgres:
            fix = f"Write postgresql://, and install the extra postgres: {install_command('postgres')}"
        raise UserError(f"The driver for {address.drivername}:// is missing. {fix}") from None

    def connect() -> RDBStorage:
        return RDBStorage(address.render_as_string(hide_password=False), {"pool_pre_ping": True})

    # Workers that start together race to create Optuna's tables, and the losers find them on a later try.
    for _ in range(SETUP_RETRIES):
        with suppress(SQLAlchemyError, StorageInternalError, AssertionError):
            return connect()
        time.sleep(random.uniform(0.1, 0.5))
    return connect()


@contextmanager
def _explained(label: str) -> Iterator[None]:
    """Turn a storage's failure into one line, without the traceback that holds the URL."""
    try:
        yield
    except JSONDecodeError:
        raise UserError(f"The journal {label} is damaged. Give {option('storage')} a new file.") from None
    except (OSError, SQLAlchemyError, StorageInternalError) as error:
        raise UserError(
            f"Cannot use the storage {label}: {_cause(error)}. Check {option('storage')}."
        ) from None


def _cause(error: BaseException) -> str:
    if isinstance(error, StorageInternalError) and error.__cause__:
        return _cause(error.__cause__)
    if isinstance(error, OSError):
        return error.strerror or type(error).__name__
    # SQLAlchemy's own messages may quote the URL; those of the drivers do not.
    if isinstance(error, DBAPIError):
        return str(error.orig).partition("\n")[0].rstrip(".")
    return type(error).__name__
