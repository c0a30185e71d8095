"""Fetches a data set's files into the user's cache, once. They are unpacked there, to read faster."""

import gzip
import logging
import os
import shutil
import tarfile
from collections.abc import Collection, Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import IO

from experiments.data.publishers import ARCHIVES, Archive
from tuner.compile.cache import building, cache_folder
from variants import UserError
from variants.errors import option

CONNECT_SECONDS = 5
SILENCE_SECONDS = 30
CHUNK_BYTES = 2**16


def cached_files(data_set: str, names: Sequence[str]) -> list[Path]:
    """Returns the path of each of `names` in the cache, after downloading those that it lacks."""
    folder = cache_folder() / "data" / data_set
    missing = {name for name in names if not os.access(_path_of(name, folder), os.R_OK)}
    archives = [archive for archive in ARCHIVES[data_set] if missing.intersection(archive.members)]
    fix = (
        f"Put {' and '.join(archive.name for archive in archives)} in {folder}, "
        f"or give {option('data')} a folder that holds {data_set}."
    )
    for archive in archives:
        try:
            packed = _fetch(archive, folder)
        except ValueError:
            raise UserError(f"The download of {archive.url} has the wrong checksum.\n{fix}") from None
        except PermissionError:
            raise UserError(
                f"Cannot write to {folder}. Set KERNELLAB_CACHE, or give {option('data')}."
            ) from None
        except OSError as error:
            raise UserError(f"Cannot download {archive.url}: {_cause(error)}.\n{fix}") from None
        _unpack(packed, archive.members)
    return [_path_of(name, folder) for name in names]


def _path_of(name: str, folder: Path) -> Path:
    """A gzipped file will do, since that is what a user without a network puts here."""
    return folder / name if os.access(folder / name, os.R_OK) else folder / f"{name}.gz"


def _fetch(archive: Archive, folder: Path) -> Path:
    """A copy that is already in the folder is used if its checksum is right."""
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    bar = _ProgressBar(archive.name)
    downloader = pooch.HTTPDownloader(bar, CHUNK_BYTES, timeout=(CONNECT_SECONDS, SILENCE_SECONDS))
    with bar.display:
        return Path(
            pooch.retrieve(archive.url, archive.checksum, archive.name, folder, downloader=downloader)
        )


def _cause(error: OSError) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code} {response.reason}"
    return error.strerror or "the connection failed"


def _unpack(packed: Path, members: Collection[str]) -> None:
    if not packed.name.endswith(".tar.gz"):
        with gzip.open(packed) as file:
            _copy(file, packed.with_suffix(""))
        return
    with tarfile.open(packed) as tar:
        for member in tar:
            if (name := Path(member.name).name) in members and (content := tar.extractfile(member)):
                _copy(content, packed.with_name(name))


def _copy(source: IO[bytes] | BufferedIOBase, target: Path) -> None:
    with building(target) as draft, draft.open("wb") as file:
        shutil.copyfileobj(source, file)


class _ProgressBar:
    """A rich progress bar on stderr, with the methods that pooch calls."""

    def __init__(self, name: str) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

        self.total = 0  # set by pooch when the server has answered
        console = Console(stderr=True)
        columns = (f"Downloading {name}", BarColumn(), DownloadColumn(), TimeRemainingColumn())
        self.display = Progress(*columns, console=console, redirect_stdout=False)
        self._task = self.display.add_task(name, visible=False)

    def update(self, size: int) -> None:
        self.display.update(self._task, total=self.total or None, advance=size, visible=True)

    def reset(self) -> None:
        self.display.reset(self._task)

    def close(self) -> None:
        self.display.stop()
