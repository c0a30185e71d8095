"""The report on a user's own kernels: each beside its baseline, with ours only as a reference line."""

from reports.own.story import compose
from reports.own.study import gather

__all__ = ["compose", "gather"]
