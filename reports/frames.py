"""Records as pandas frames, which is how the report selects, groups and averages them."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from statistics import geometric_mean
from typing import Any

import pandas as pd

Row = Mapping[str, Any]

SETTING = ["gpu", "precision", "dtype"]  # results that differ in one of these are never ranked together
AVERAGED = ["time_us", "tflops", "floor_share", "peer_us", "ratio"]
NUMBERS = [*AVERAGED, "spread_us", "rel_error", "floor_us", "peer_spread_us"]
PROBLEM_KEYS = ["workload", "op", "shape", "label", "batch", *SETTING, "layout"]


def frame_of(rows: Iterable[Row], *keys: str) -> pd.DataFrame:
    """Returns the rows as a frame, which has the columns of a result and `keys` even if no row does."""
    frame = pd.DataFrame(list(rows))
    absent = [key for key in (*PROBLEM_KEYS, *NUMBERS, "peer", "stale", *keys) if key not in frame]
    return frame.reindex(columns=[*frame, *absent]).astype(dict.fromkeys(NUMBERS, float))


def rows_of(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    """Returns the rows, with None where a value is missing."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def groups(frame: pd.DataFrame, keys: Sequence[str]) -> Iterator[tuple[dict[Any, Any], pd.DataFrame]]:
    """Yields each group's first row and all its rows, in the order of the frame."""
    return ((rows_of(group.head(1))[0], group) for _, group in frame.groupby(list(keys), sort=False))


def pages(frame: pd.DataFrame, key: str, size: int) -> Iterator[tuple[Hashable, pd.DataFrame]]:
    """Yields numbered parts with at most `size` values of the key. The first has "" for its number."""
    return ((page or "", part) for page, part in frame.groupby(pd.factorize(frame[key])[0] // size))


def in_best_layout(results: pd.DataFrame) -> pd.DataFrame:
    """Keeps each problem's fastest layout, as the peer does. A stale time loses to any fresh one."""
    ranked = results.dropna(subset="time_us").sort_values(["stale", "time_us"])
    return ranked.drop_duplicates([*SETTING, "shape", "batch"]).sort_index()


def mean_of(results: pd.DataFrame, name: str) -> Row:
    """Returns a row of geometric means. A column has one only if every row has a value."""
    means = {key: geometric_mean(results[key]) for key in AVERAGED if (results[key] > 0).all()}
    shared = {key: results[key].iloc[0] for key in (*SETTING, "batch") if results[key].nunique() == 1}
    names = {key: " and ".join(sorted(set(results[key].dropna()))) for key in ("layout", "peer")}
    stale = bool(results["stale"].any())
    row = {"workload": f"{name}, geometric mean", "stale": stale, "note": "stale" if stale else ""}
    return row | shared | names | means
