"""What is known to be fast: from the user's results, else from the recorded ones, else the defaults."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product

from experiments.layers import NAMED_LAYERS, find_problem
from experiments.priors import guesses
from experiments.recorded import recorded
from tuner import Record, Status
from tuner.judge import EMULATOR
from tuner.results.freshness import Freshness
from tuner.results.standings import by_card, fastest_on_last_card, ranked
from tuner.select import opening_of
from variants import Config, Problem, UserError, Variant, render
from variants.cards import HOPPER, Architecture
from variants.errors import option
from variants.library import variants_of

STARTING_POINTS = 6
NEAR_BATCH = math.log(2)  # a sweep of the same layer that is this near knows better than the prior
GUESSES_EACH = 2  # of a variant
NEAR_WINNER = 1.3  # times its time; a slower variant is a worse guess than the next sweep's winner


@dataclass(frozen=True)
class Choice:
    variant: Variant
    config: Config
    origin: str  # "results", "recorded", "prior", "nearest" (another shape's), "predicted" or "default"


def applicable_variants(problem: Problem, arch: Architecture) -> list[Variant]:
    return [variant for variant in variants_of(problem.operation) if not variant.why_not(problem, arch)]


def required_variants(problem: Problem, arch: Architecture) -> list[Variant]:
    """Returns the variants that apply, and raises if there are none."""
    if found := applicable_variants(problem, arch):
        return found
    if not problem.operation.is_built_in:
        raise UserError(
            f"No variant beside {problem.operation.name} applies to {problem}. Give {option('variant')}."
        )
    raise UserError(
        f"No built-in variant applies to {problem} in {problem.precision.name}. `variants --layer` says why."
    )


def reasons_against(problem: Problem, arch: Architecture) -> dict[str, str]:
    """Returns the reason for each of the operation's variants that does not apply."""
    reasons = {variant.name: variant.why_not(problem, arch) for variant in variants_of(problem.operation)}
    return {name: reason for name, reason in reasons.items() if reason}


def known_winners(
    variant: Variant, problem: Problem, arch: Architecture, own: Sequence[Record]
) -> list[Config]:
    """Returns the variant's winners elsewhere that are legal here, those of the nearest sweeps first."""
    winners = (_winners(records).get(variant.name) for _, records in _nearest_sweeps(problem, "", own))
    adapted = (_adapted(variant, problem, arch, best.config) for best in winners if best)
    return list(dict.fromkeys(config for config in adapted if config is not None))[:STARTING_POINTS]


def starting_points(
    variants: Sequence[Variant], problem: Problem, gpu: str, arch: Architecture, own: Sequence[Record]
) -> tuple[dict[Variant, list[Config]], Counter[Variant]]:
    """Returns what a sweep tries first with each variant, and how many trials each has in its opening."""
    found = guesses(variants, problem, gpu, arch, own)
    opening, first = Counter(guess.variant for guess in opening_of(found)), {}
    for variant in variants:
        guessed = [guess.config for guess in found if guess.variant is variant]
        winners = known_winners(variant, problem, arch, own)
        is_swept = _is_swept(variant, problem, own)  # then its winner on this layer comes first
        first[variant] = [
            *winners[:is_swept],
            *guessed[: max(opening[variant], GUESSES_EACH)],
            *winners[is_swept:],
        ]
    return first, opening


def variant_choice(variant: Variant, problem: Problem, arch: Architecture, own: Sequence[Record]) -> Choice:
    """Returns the best configuration that is known of this variant, or its default."""
    if not _is_swept(variant, problem, own) and (found := guesses([variant], problem, "", arch, own)):
        return Choice(variant, found[0].config, "prior")
    if variant.params and (winners := known_winners(variant, problem, arch, own)):
        return Choice(variant, winners[0], "results")
    default = Choice(variant, variant.default_config(problem, arch), "default")
    return next(_predicted(problem, arch, own, variant), default)


def best_choice(
    problem: Problem, gpu: str, arch: Architecture, own: Sequence[Record], training: bool = False
) -> Choice:
    """Returns the most promising kernel. In training, the time to prepare weights counts against it."""
    return next(candidates(problem, gpu, arch, own, training))


def candidates(
    problem: Problem, gpu: str, arch: Architecture, own: Sequence[Record], training: bool = False
) -> Iterator[Choice]:
    """Yields this layer's winners, then the prior's guesses, other layers' winners, and the default.

    A built-in kernel that has changed since its sweep keeps its configuration. A user's has to be swept
    again, since nothing else has shown it to be right.
    """
    sweeps = _nearest_sweeps(problem, gpu, own)
    # The prior knows none of the user's variants.
    near = [
        (origin, records)
        for origin, records in sweeps
        if records[0].layer == problem.layer
        and (_distance(problem, records[0].problem) <= NEAR_BATCH or any(record.path for record in records))
    ]
    choices = chain(
        _swept(problem, arch, near, training),
        () if training else _guessed(problem, gpu, arch, own),  # the prior knows nothing of preparing weights
        _swept(problem, arch, sweeps, training),
        () if problem.operation.is_built_in else _predicted(problem, arch, own),
    )
    seen = set()
    for choice in choices:
        if (choice.variant, choice.config) not in seen and not recorded_failure(choice, problem, own):
            seen.add((choice.variant, choice.config))
            yield choice
    yield default_choice(problem, arch)


def _guessed(problem: Problem, gpu: str, arch: Architecture, own: Sequence[Record]) -> Iterator[Choice]:
    found, taken = guesses(applicable_variants(problem, arch), problem, gpu, arch, own), Counter[Variant]()
    for time_us, variant, config in found:
        taken[variant] += 1
        if taken[variant] <= GUESSES_EACH and time_us <= NEAR_WINNER * found[0].time_us:
            yield Choice(variant, config, "prior")


def _predicted(
    problem: Problem, arch: Architecture, own: Sequence[Record], *known: Variant
) -> Iterator[Choice]:
    """Yields the user's configurations that were predicted as they are now, the fastest first."""
    freshness, names = Freshness(*known), [variant.name for variant in known]
    mine = (r for r in own if r.kind == "prediction" and r.path and r.is_about(problem))
    found = by_card([r for r in mine if (r.variant in names or not names) and freshness.is_fresh(r)])
    for record in fastest_on_last_card(found):
        if (variant := freshness.variant_of(record)) and not variant.why_not(problem, arch, record.config):
            choice = Choice(variant, variant.in_order(record.config), "predicted")
            if not recorded_failure(choice, problem, own):
                yield choice


def _swept(
    problem: Problem, arch: Architecture, sweeps: Sequence[tuple[str, list[Record]]], training: bool
) -> Iterator[Choice]:
    """Yields the winners of these sweeps that are legal here."""
    freshness = Freshness()
    for origin, records in sweeps:
        timed = [
            (_cost_us(record, training), variant, record)
            for record in _winners(records).values()
            if (variant := freshness.variant_of(record))
            if variant.is_built_in or freshness.is_fresh(record)
            if not training or _suits_training(variant)
        ]
        timed.sort(key=lambda entry: entry[0])
        for cost_us, variant, record in timed:
            if cost_us > NEAR_WINNER * timed[0][0]:
                break
            if (config := _adapted(variant, problem, arch, record.config)) is not None:
                yield Choice(variant, config, origin if record.layer == problem.layer else "nearest")


def recorded_failure(choice: Choice, problem: Problem, own: Sequence[Record]) -> Record | None:
    """Returns a record that this configuration, as its code is now, is wrong or crashes on this layer."""
    variant = choice.variant
    subject = variant.name, problem.layer, problem.precision.name

    def is_this_code(record: Record) -> bool:
        """A file with no header may by now have as its own the value that a sweep gave it."""
        if variant.has_own_host_code and not choice.config:
            return render(variant, record.problem, Config(), record.architecture).digest == record.source_hash
        return record.config == choice.config and Freshness(variant).is_fresh(record)

    failures = (r for r in own if r.status in (Status.WRONG, Status.CRASH))
    return next(
        (r for r in failures if (r.variant, r.layer, r.precision) == subject and is_this_code(r)), None
    )


def default_choice(problem: Problem, arch: Architecture) -> Choice:
    """Returns the direct variant furthest down its line of parents, in its default configuration."""
    parents = {variant.name: variant.parent for variant in variants_of(problem.operation)}

    def rank(variant: Variant) -> tuple[bool, int]:
        line = [variant.name]
        while (parent := parents.get(line[-1])) and parent not in line:  # a user's may name any parent
            line.append(parent)
        return variant.is_direct, len(line)

    variant = max(required_variants(problem, arch), key=rank)
    return Choice(variant, variant.default_config(problem, arch), "default")


def example_for(variant: Variant) -> list[str]:
    """Returns the options that name the first layer, dtype and layout that the variant applies to."""
    example = Problem.of(variant.operation, variant.operation.example).layer
    named = [layer.name for layer in NAMED_LAYERS if layer.shape.startswith(f"{variant.op}:")]
    layers = (r.layer for r in recorded("final") if r.layer.startswith(f"{variant.op}:"))
    swept = dict.fromkeys(re.sub(r",(DTYPE|LAYOUT)=\w+", "", layer) for layer in layers)
    forms = product(variant.layouts, variant.dtypes, [*named, example, *swept], (None, 128))
    for layout, dtype, layer, batch in forms:
        precision = variant.precisions[0] if dtype == "float32" else None
        if not variant.why_not(find_problem(layer, batch, precision, dtype, layout), HOPPER):
            given = {"layer": layer, "batch": batch, "precision": precision, "dtype": dtype, "layout": layout}
            unusual = {
                key: each for key, each in given.items() if each not in (None, "fp32", "float32", "nchw")
            }
            return [word for key, each in unusual.items() for word in (f"--{key}", str(each))]
    return ["--layer", example]


def _is_swept(variant: Variant, problem: Problem, own: Sequence[Record]) -> bool:
    """Returns whether the variant has been timed on this layer, at any batch."""
    subject = variant.name, problem.layer, problem.precision.name
    return any(r.time_us and (r.variant, r.layer, r.precision) == subject for r in (*own, *recorded("final")))


def _nearest_sweeps(problem: Problem, gpu: str, own: Sequence[Record]) -> list[tuple[str, list[Record]]]:
    """Returns sweeps with their origins: this layer's first, by card, by batch, and the user's own first."""
    prefix = f"{problem.operation.name}:"
    sweeps: dict[tuple[str, str, int, str], list[Record]] = defaultdict(list)
    for origin, records in (("results", own), ("recorded", recorded("final"))):
        for r in records:
            is_kernel = r.kind in ("trial", "final") and r.gpu != EMULATOR
            if is_kernel and r.precision == problem.precision.name and r.layer.startswith(prefix):
                sweeps[origin, r.layer, r.batch, r.gpu].append(r)

    def order(key: tuple[str, str, int, str]) -> tuple[bool, bool, float, bool]:
        origin, layer, _, card = key
        distance = _distance(problem, sweeps[key][0].problem)
        if layer == problem.layer:
            return False, card != gpu, distance, origin != "results"
        return True, False, distance + (card != gpu), origin != "results"

    return [(key[0], sweeps[key]) for key in sorted(sweeps, key=order)]


def _distance(problem: Problem, other: Problem) -> float:
    """Adds up the logarithm of each size's ratio. A flag counts little, and another layout much."""
    flags = problem.operation.flags
    tensors_differ = (problem.dtype, problem.layout) != (other.dtype, other.layout)
    return 3 * tensors_differ + sum(
        abs(math.log(max(size, 0.5) / max(other.shape[name], 0.5))) / (100 if name in flags else 1)
        for name, size in problem.shape.items()
        if name in other.shape and name not in problem.operation.derived
    )


def _winners(sweep: Sequence[Record]) -> dict[str, Record]:
    """Returns each variant's best record, whether or not its code has changed since."""
    by_variant: dict[str, list[Record]] = defaultdict(list)
    for record in sweep:
        by_variant[record.variant].append(record)
    return {
        name: best for name, records in by_variant.items() for best in ranked(records)[:1] if best.time_us
    }


def _adapted(variant: Variant, problem: Problem, arch: Architecture, config: Config) -> Config | None:
    """Adds the first value of any newer parameter. Returns None if the result is not legal here."""
    adapted = variant.in_order(variant.first_values.replace(config))
    is_listed = all(adapted[name] in values for name, values in variant.params.items())
    return adapted if is_listed and not variant.why_not(problem, arch, adapted) else None


def _cost_us(record: Record, training: bool) -> float:
    prepare_us = record.prepare_us if training else 0
    return (record.time_us or 0) + (prepare_us or 0)


def _suits_training(variant: Variant) -> bool:
    """Atomic sums would keep a run from repeating to the last bit. A fast algorithm rounds equal windows
    differently, which would break the ties that pooling shares its gradient among."""
    return variant.is_direct and not any(launch.clear for launch in variant.launches)
