"""The measurements that ship with kernellab. This folder is a results folder like any other."""

from functools import cache
from pathlib import Path

from tuner import Record, Store

FOLDER = Path(__file__).parent


@cache
def recorded() -> list[Record]:
    return Store(FOLDER).read()
