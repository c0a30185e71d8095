"""The kernels that calibrate a card: microbenchmarks, and convolutions and GEMMs as students write them."""

import tomllib
from collections.abc import Iterator
from pathlib import Path

from variants import Config, Problem, Variant, load_variant

FOLDER = Path(__file__).parent


def probes() -> Iterator[tuple[Variant, Problem, Config]]:
    for name, entry in tomllib.loads((FOLDER / "probes.toml").read_text(encoding="utf-8")).items():
        variant, problem = load_variant(FOLDER / f"{name}.cu"), Problem.parse(entry["layer"], entry["batch"])
        for text in entry["configs"]:
            yield variant, problem, variant.parse_config(text, variant.first_values)
