"""What is known to be fast: from the user's results, else from the recorded ones, else the defaults."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from experiments.recorded import recorded
from tuner import Record
from tuner.results.freshness import Freshness
from tuner.results.standings import ranked, standings_of
from variants import Config, Problem, UserError, Variant, built_in_variants
from variants.cards import Architecture

STARTING_POINTS = 6


@dataclass(frozen=True)
class Choice:
    variant: Variant
    config: Config
    origin: str  # "results", "recorded" or "default"


def applicable_variants(problem: Problem, arch: Architecture) -> list[Variant]:
    return [
        variant for variant in built_in_variants(problem.operation.name) if not variant.why_not(problem, arch)
    ]


def required_variants(problem: Problem, arch: Architecture) -> list[Variant]:
    """Those that apply, where there must be some."""
    if found := applicable_variants(problem, arch):
        return found
    raise UserError(
        f"No built-in variant applies to {problem} in {problem.precision.name}. `variants --layer` says why."
    )


def reasons_against(problem: Problem, arch: Architecture) -> dict[str, str]:
    """Why each of the other built-in variants does not apply."""
    reasons = {
        variant.name: variant.why_not(problem, arch) for variant in built_in_variants(problem.operation.name)
    }
    return {name: reason for name, reason in reasons.items() if reason}


def known_winners(
    variant: Variant, problem: Problem, arch: Architecture, own: Sequence[Record]
) -> list[Config]:
    """The variant's winners elsewhere that are legal here: this layer first, and the nearest batch first."""
    sweeps: dict[tuple[bool, float, bool, str, int, str], list[Record]] = defaultdict(list)
    for is_shipped, records in enumerate((own, recorded())):
        for r in records:
            if (r.variant, r.precision) == (variant.name, problem.precision.name) and r.kind in (
                "trial",
                "final",
            ):
                distance = abs(math.log(r.batch / problem.batch))
                sweeps[r.layer != problem.layer, distance, bool(is_shipped), r.layer, r.batch, r.gpu].append(
                    r
                )
    space = variant.space(problem, arch)
    winners = [best.config for key in sorted(sweeps) for best in ranked(sweeps[key])[:1] if best.time_us]
    legal = [variant.in_order(config) for config in winners if space.allows(config)]
    return list(dict.fromkeys(legal))[:STARTING_POINTS]


def variant_choice(variant: Variant, problem: Problem, arch: Architecture, own: Sequence[Record]) -> Choice:
    """The best that is known of this variant, or its default."""
    if winners := known_winners(variant, problem, arch, own):
        return Choice(variant, winners[0], "results")
    return Choice(variant, variant.default_config(problem, arch), "default")


def best_choice(
    problem: Problem, gpu: str, arch: Architecture, own: Sequence[Record], training: bool = False
) -> Choice:
    """The nearest sweep's winner that is legal here: by card, then by batch, then the user's own.

    In training, weights are prepared anew in each step, which counts against a kernel.
    """
    origins = {"results": own, "recorded": recorded()}
    sweeps = {
        (r.gpu != gpu, abs(math.log(r.batch / problem.batch)), origin != "results", origin, r.batch, r.gpu)
        for origin, records in origins.items()
        for r in records
        if r.layer == problem.layer and r.precision == problem.precision.name and r.time_us
    }
    for *_, origin, batch, card in sorted(sweeps):
        rows = standings_of(origins[origin], problem.at_batch(batch), card, Freshness()).rows
        timed = [(row.variant, row.record) for row in rows if row.variant and row.time_us]
        if usable := [entry for entry in timed if not training or _suits_training(entry[0])]:
            variant, record = min(usable, key=lambda entry: _cost_us(entry[1], training))
            if not variant.why_not(problem, arch, config := variant.in_order(record.config)):
                return Choice(variant, config, origin)
            # A fast algorithm gains more than tuning does.
            if not variant.is_direct and not variant.why_not(problem, arch):
                return Choice(variant, variant.default_config(problem, arch), "default")
    return default_choice(problem, arch)


def default_choice(problem: Problem, arch: Architecture) -> Choice:
    """The direct variant furthest down its line of parents, in its default configuration."""
    by_name = {variant.name: variant for variant in built_in_variants(problem.operation.name)}

    def ancestors(variant: Variant) -> int:
        return 1 + ancestors(by_name[variant.parent]) if variant.parent else 0

    variant = max(
        required_variants(problem, arch), key=lambda variant: (variant.is_direct, ancestors(variant))
    )
    return Choice(variant, variant.default_config(problem, arch), "default")


def _cost_us(record: Record, training: bool) -> float:
    return (record.time_us or 0) + training * (record.prepare_us or 0)


def _suits_training(variant: Variant) -> bool:
    """Atomic sums would keep a run from repeating to the last bit. A fast algorithm rounds equal windows
    differently, which would break the ties that pooling shares its gradient among."""
    return variant.is_direct and not any(launch.clear for launch in variant.launches)
