"""From the text of the command line's options to the lab's own types."""

import math
from collections.abc import Sequence

from experiments.layers import find_problem
from tuner import Judge, Plan
from tuner.devices.cuda.card import local_architecture
from variants import Config, Problem, Source, UserError, Variant, load_variant, render
from variants.cards import Architecture


def required(text: str, option: str) -> str:
    if not text:
        raise UserError(f"Give {option}.")
    return text


def whole_number(text: str, option: str, least: int = 1) -> int | None:
    """None if the option was not given."""
    if text == "":
        return None
    try:
        if (number := int(text)) >= least:
            return number
    except ValueError:
        pass
    raise UserError(f"{option} must be a whole number, at least {least}, not {text!r}.")


def positive_number(text: str, option: str) -> float | None:
    if text == "":
        return None
    try:
        if 0 < (number := float(text)) < math.inf:
            return number
    except ValueError:
        pass
    raise UserError(f"{option} must be a number above 0, not {text!r}.")


def problem(layer: str, batch: str, precision: str, dtype: str = "", layout: str = "") -> Problem:
    name = required(layer, "a layer, as in --layer conv1. `layers` lists them")
    return find_problem(name, whole_number(batch, "--batch"), precision.lower(), dtype, layout)


def variants(names: Sequence[str] | None, for_problem: Problem) -> list[Variant]:
    return [load_variant(name, for_problem.operation.name) for name in dict.fromkeys(names or ())]


def config(text: str, chosen: Sequence[Variant], for_problem: Problem, arch: Architecture) -> Config | None:
    if not text:
        return None
    if len(chosen) != 1:
        raise UserError("--config belongs to one variant. Give exactly one --variant.")
    (variant,) = chosen
    default = None if variant.why_not(for_problem, arch) else variant.space(for_problem, arch).default()
    return variant.parse_config(text, default or variant.first_values)


def one_variant(names: Sequence[str] | None, for_problem: Problem) -> Variant:
    if len(chosen := variants(names, for_problem)) != 1:
        raise UserError("Give one variant, as in --variant naive. `variants` lists them.")
    return chosen[0]


def architecture(text: str) -> Architecture | None:
    return Architecture.named(text) if text else None


def target(text: str) -> Architecture:
    return architecture(text) or local_architecture()


def source(for_problem: Problem, names: Sequence[str] | None, config_text: str, arch_text: str) -> Source:
    variant, arch = one_variant(names, for_problem), target(arch_text)
    return render(variant, for_problem, config(config_text, [variant], for_problem, arch), arch)


def plan(trials: str, seconds: str, seed: str, sampler: str, storage: str, cold: bool = False) -> Plan:
    return Plan(
        trials=whole_number(trials, "--trials"),
        seconds=positive_number(seconds, "--seconds"),
        seed=whole_number(seed, "--seed", least=0) or 0,
        sampler=sampler.lower(),
        storage=storage or None,
        cold=cold,
    )


def judge(device: str, gpus: str = "0", arch: str = "", timeout: str = "") -> Judge:
    indices = [whole_number(gpu, "Each of --gpus", least=0) or 0 for gpu in gpus.replace(",", " ").split()]
    return Judge(
        device.lower() or None, indices or [0], architecture(arch), positive_number(timeout, "--timeout")
    )
