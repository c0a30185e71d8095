"""The measurements that ship with kernellab. This folder is a results folder like any other."""

import re
from functools import cache
from pathlib import Path

from tuner import Record, Store

FOLDER = Path(__file__).parent
TRIAL = re.compile(rb'"kind":"trial".*?"layer":"([^"]*)"')


@cache
def recorded(*kinds: str) -> list[Record]:
    """Returns the records of these kinds, or all. Most are trials, so leaving those out is much quicker."""
    return Store(FOLDER).read(kinds)


@cache
def recorded_on(*layers: str) -> list[Record]:
    """Returns the trials of these layers only, and every record of the other kinds."""
    wanted = {layer.encode() for layer in layers}
    return Store(FOLDER).read(skipping=lambda line: (trial := TRIAL.search(line)) and trial[1] not in wanted)
