"""Spaces that are already measured, and reading them from Kernel Tuner's cache files and from T4 files."""

import gzip
import hashlib
import json
import math
import statistics
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from variants.errors import UserError
from variants.files import as_input
from variants.space import Config, Space, Value

LARGEST_FILE = 1 << 30  # bytes, after decompression
GZIP_MAGIC = b"\x1f\x8b"
KERNEL_TUNER_FAILURE = 1e20  # the time that its early versions gave to a failure
MICROSECONDS_IN = {
    **dict.fromkeys(["s", "second", "seconds"], 1e6),
    **dict.fromkeys(["ms", "millisecond", "milliseconds", "miliseconds"], 1e3),  # so spelt in published files
    **dict.fromkeys(["us", "µs", "microsecond", "microseconds"], 1.0),
    **dict.fromkeys(["ns", "nanosecond", "nanoseconds"], 1e-3),
}

Row = tuple[Config, float | None]


@dataclass(frozen=True)
class MeasuredSpace:
    space: Space
    times_us: Mapping[Config, float | None]  # None where the configuration failed
    gpu: str = "unknown"
    name: str = "replay"  # of its study: replays of different files must not share one


def read_space(path: Path) -> MeasuredSpace:
    """Read a Kernel Tuner cache file or a T4 file, gzipped or not."""
    try:
        data = _read_bytes(path)
        document = _parse(data.decode("utf-8-sig"))
        times_us = dict(_rows(document))
        space = Space.of(_params(times_us), times_us)
        gpu = str(document.get("device_name") or "unknown")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (EOFError, zlib.error):
        raise UserError(f"{path} is a damaged gzip file. Fetch it again.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Give a Kernel Tuner cache file or a T4 file.") from None
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path} is not JSON: {error}. Give a Kernel Tuner cache file or a T4 file."
        ) from None
    except KeyError as error:
        raise UserError(f"Cannot replay {path}: an entry lacks {error}.") from None
    except (ValueError, OverflowError) as error:
        raise UserError(f"Cannot replay {path}: {error}.") from None
    except (TypeError, AttributeError, RecursionError):
        raise UserError(
            f"Cannot replay {path}: it is not laid out as a cache file or a T4 file is."
        ) from None
    return MeasuredSpace(space, times_us, gpu, f"replay {gpu} {hashlib.sha256(data).hexdigest()[:12]}")


def _read_bytes(path: Path) -> bytes:
    with as_input(path).open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file
        data = stream.read(LARGEST_FILE + 1)
    if len(data) > LARGEST_FILE:
        raise ValueError(f"it holds more than the limit of {LARGEST_FILE >> 20} MiB")
    return data


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        # Kernel Tuner closes its cache's two braces only when a run ends well.
        with suppress(json.JSONDecodeError):
            return json.loads(text.rstrip().removesuffix(",") + "}}")
        raise


def _rows(document: Any) -> Iterator[Row]:
    if "cache" in document:
        return _cache_rows(document)
    if "results" in document:
        return _t4_rows(document)
    raise ValueError('it has neither the "cache" of a Kernel Tuner file nor the "results" of a T4 file')


def _cache_rows(document: Any) -> Iterator[Row]:
    for entry in document["cache"].values():
        config = _config({name: entry[name] for name in document["tune_params_keys"]})
        # A failure is marked by `__error__`, or by an error's name in place of the objective.
        failed = "__error__" in entry or _is_error_name(entry.get(document.get("objective", "time")))
        yield config, None if failed else _time_us(entry["time"], "ms", config)


def _t4_rows(document: Any) -> Iterator[Row]:
    default_unit = (document.get("metadata") or {}).get("timeunit") or "ms"
    for entry in document["results"]:
        config = _config(entry["configuration"])
        times = [item for item in entry.get("measurements") or () if item.get("name") == "time"]
        if entry["invalidity"] != "correct":
            yield config, None
        elif times:
            yield config, _time_us(times[0]["value"], times[0].get("unit") or default_unit, config)
        else:
            yield config, _time_us(entry["times"].get("runtimes"), default_unit, config)


def _config(values: Mapping[str, Any]) -> Config:
    """Kernel Tuner allows any value, such as a list; those that we do not become their JSON text."""
    return Config(
        {name: v if _is_number(v) or isinstance(v, str) else json.dumps(v) for name, v in values.items()}
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _is_error_name(value: Any) -> bool:
    return isinstance(value, str) and value.endswith("Config")


def _time_us(value: Any, unit: str, config: Config) -> float | None:
    if unit.lower() not in MICROSECONDS_IN:
        raise ValueError(f"the time unit {unit!r} is none of s, ms, us and ns")
    if isinstance(value, list):
        value = statistics.fmean(value) if value else None
    if value is None or _is_error_name(value):
        return None
    if not isinstance(value, int | float) or value <= 0:
        raise ValueError(f"the time of {config} is {value!r}, not a positive number")
    return value * MICROSECONDS_IN[unit.lower()] if value < KERNEL_TUNER_FAILURE else None


def _params(configs: Mapping[Config, object]) -> dict[str, list[Value]]:
    if not configs:
        raise ValueError("it holds no configurations")
    first = next(iter(configs))
    for config in configs:
        if config.keys() != first.keys():
            raise ValueError(f"{config} and {first} have different parameters")
    return {name: list(dict.fromkeys(config[name] for config in configs)) for name in first}
