"""From a command's options, which the command line gives as text, to the lab's own types."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from glob import glob
from pathlib import Path
from typing import Any

from experiments.layers import find_problem
from kernellab.api import File, Layer, Params, Settings, Variants, cuda_text
from tuner import Judge, Plan
from tuner.devices.cuda.card import local_architecture
from variants import Config, Operation, Problem, UserError, Variant, load_variant
from variants.cards import Architecture
from variants.course import CourseFile
from variants.errors import option
from variants.function import read_function
from variants.library import variants_of
from variants.model.operation import OWN

Number = str | float | None


def required(text: object, wanted: str) -> str:
    if text in ("", None):
        raise UserError(f"Give {wanted}.")
    return str(text)


def path(text: File) -> Path | None:
    return Path(text).expanduser() if text else None


def whole_number(text: Number, name: str, least: int = 1) -> int | None:
    """Returns the option as a number, or None if it was not given."""
    if text in ("", None):
        return None
    try:
        if (number := int(str(text))) >= least:
            return number
    except ValueError:
        pass
    raise UserError(f"{option(name)} must be a whole number, at least {least}, not {text!r}.")


def positive_number(text: Number, name: str) -> float | None:
    if text in ("", None):
        return None
    try:
        if 0 < (number := float(str(text))) < math.inf:
            return number
    except ValueError:
        pass
    raise UserError(f"{option(name)} must be a number above 0, not {text!r}.")


def problem(layer: Layer, batch: Number, precision: str, dtype: str = "", layout: str = "") -> Problem:
    if isinstance(layer, Operation):
        OWN[layer.name] = layer  # it, and not a later one of the same name
    elif callable(layer):
        raise UserError("A function becomes a layer with @kernellab.operation(...) above it.")
    else:
        layer = required(layer, f"a layer, as in {option('layer', 'conv1')}. `layers` lists them")
    return find_problem(layer, whole_number(batch, "batch"), precision.lower(), dtype, layout)


def listed(given: "Variants | None") -> list[Any]:
    """Replaces patterns such as `m3/*/m3-forward.cu` by the files that they match."""
    each = [given] if isinstance(given, str | Path | Variant) or callable(given) else given or ()
    return list(dict.fromkeys(match for one in each for match in _matches(one) or [one]))


def _matches(given: object) -> list[Any]:
    if isinstance(given, str) and "*" in given and not cuda_text.is_cuda_text(given):
        return sorted(glob(str(Path(given).expanduser()), recursive=True))  # noqa: PTH207
    return []


def variants(given: "Variants | None", for_problem: Problem, results: File | None = None) -> list[Variant]:
    chosen: list[Variant] = []
    saved: list[Path] = []
    for each in listed(given):
        if callable(each):
            saved.append(listing := cuda_text.save_listing(each, for_problem.operation, results, saved))
            each = read_function(listing, for_problem.operation, each)
        elif cuda_text.is_cuda_text(each):
            saved.append(each := cuda_text.save(str(each), for_problem.operation, results, saved))
        chosen.append(each if isinstance(each, Variant) else load_variant(each, for_problem.operation.name))
    paths = {variant.name: {v.path for v in chosen if v.name == variant.name} for variant in chosen}
    return [
        replace(v, name=str(v.path.with_suffix(""))) if v.has_own_host_code and len(paths[v.name]) > 1 else v
        for v in chosen
    ]


def refuse_beside(name: str, value: object, **others: object) -> None:
    if value and (given := [other for other, each in others.items() if each]):
        raise UserError(f"{option(given[0])} cannot go with {option(name)}.")


def param_texts(given: Params | None) -> Sequence[str]:
    if isinstance(given, Mapping):
        return [f"{name}={','.join(map(str, values))}" for name, values in given.items()]
    return [given] if given and isinstance(given, str) else given or ()


def with_params(chosen: Sequence[Variant], given: Params | None) -> Sequence[Variant]:
    if not (texts := param_texts(given)):
        return chosen
    if (tuned := [variant.with_params(texts) for variant in chosen]) == list(chosen):
        raise UserError(
            f"{option('param')} tunes a file with no header. A header lists its values under [params]."
        )
    return tuned


def refuse_course_files(chosen: Sequence[Variant], command: str) -> None:
    if names := [variant.name for variant in chosen if isinstance(variant, CourseFile)]:
        raise UserError(
            f"{names[0]} is a course file, which runs as a program of its own, and `{command}` cannot take "
            "one. `infer`, `bench` and `profile --layer` can."
        )


def config(
    text: Settings, chosen: Sequence[Variant], for_problem: Problem, arch: Architecture
) -> Config | None:
    text = text if isinstance(text, str) else ",".join(f"{name}={value}" for name, value in text.items())
    if not text:
        return None
    if len(chosen) != 1:
        raise UserError(f"{option('config')} belongs to one variant. Give exactly one {option('variant')}.")
    (variant,) = chosen
    default = None if variant.why_not(for_problem, arch) else variant.space(for_problem, arch).default()
    return variant.parse_config(text, default or variant.first_values)


def one_variant(names: Variants, for_problem: Problem, results: File | None = None) -> Variant:
    if len(chosen := variants(names, for_problem, results) or variants_of(for_problem.operation)) != 1:
        raise UserError(f"Give one variant, as in {option('variant', 'naive')}. `variants` lists them.")
    return chosen[0]


def architecture(text: str) -> Architecture | None:
    return Architecture.named(text) if text else None


def target(text: str) -> Architecture:
    return architecture(text) or local_architecture()


def plan(
    trials: Number, seconds: Number, seed: Number, sampler: str, storage: str, cold: bool = False
) -> Plan:
    return Plan(
        trials=whole_number(trials, "trials"),
        seconds=positive_number(seconds, "seconds"),
        seed=whole_number(seed, "seed", least=0) or 0,
        sampler=sampler.lower(),
        storage=storage or None,
        cold=cold,
    )


def judge(
    device: str, gpus: object = "0", arch: str = "", timeout: Number = None, objective: str = "time"
) -> Judge:
    indices = [whole_number(gpu, "gpus", least=0) or 0 for gpu in re.findall(r"[^][(), ]+", str(gpus))]
    return Judge(
        device.lower() or None,
        indices or [0],
        architecture(arch),
        positive_number(timeout, "timeout"),
        objective.lower(),
    )
