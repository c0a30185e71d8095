"""Writing outcomes as T4, the results format that autotuners share."""

import gzip
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tuner.search.history import Outcome
from variants.files import write_output

INVALIDITY_OF_STATUS = {
    "ok": "correct",
    "invalid": "constraints",
    "compile-error": "compile",
    "wrong": "correctness",
    "crash": "runtime",
    "timeout": "timeout",
}


def write_t4(path: Path, outcomes: Iterable[Outcome]) -> None:
    """Times are written in milliseconds, as other tuners expect. A name that ends in .gz is gzipped."""
    document = {
        "schema_version": "1.0.0",
        "metadata": {"timeunit": "milliseconds"},
        "results": [_result(outcome) for outcome in outcomes],
    }
    data = f"{json.dumps(document, indent=1)}\n".encode()
    write_output(path, gzip.compress(data) if path.suffix == ".gz" else data)


def _result(outcome: Outcome) -> dict[str, Any]:
    times_ms = [] if outcome.time_us is None else [outcome.time_us / 1000]
    invalidity = INVALIDITY_OF_STATUS[outcome.details.get("status", "ok" if times_ms else "crash")]
    return {
        "configuration": dict(outcome.config),
        "times": {"runtimes": times_ms},
        "invalidity": invalidity,
        "correctness": int(invalidity == "correct"),
        "measurements": [{"name": "time", "value": time, "unit": "ms"} for time in times_ms],
        "objectives": ["time"],
    }
