"""The measurements that ship with kernellab. This folder is a results folder like any other."""

from functools import cache
from pathlib import Path

from tuner import Record, Store

FOLDER = Path(__file__).parent


@cache
def recorded(*kinds: str) -> list[Record]:
    """Returns the records of these kinds, or all. Most are trials, so leaving those out is much quicker."""
    return Store(FOLDER).read(kinds)
