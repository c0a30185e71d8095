"""Deciding which configuration to measure next, alone or together with other workers."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

# Optuna keeps the tracebacks of its optional imports for good. On this stack they would hold every caller's
# variables, such as a user's model.
with ThreadPoolExecutor(1) as _importer:
    _importer.submit(import_module, "optuna").result()

from tuner.search.history import Outcome
from tuner.search.measured import MeasuredSpace, read_space
from tuner.search.model import ModelSampler
from tuner.search.replay import replay
from tuner.search.search import SAMPLERS, Search
from tuner.search.storage import Storage, open_storage
from tuner.search.t4 import write_t4

__all__ = [
    "SAMPLERS",
    "MeasuredSpace",
    "ModelSampler",
    "Outcome",
    "Search",
    "Storage",
    "open_storage",
    "read_space",
    "replay",
    "write_t4",
]
