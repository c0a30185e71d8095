"""A rung's time as its header and the card's ceilings predict it, with no use of any kernel's time."""

from dataclasses import dataclass

from tuner import Standings
from tuner.standings import Standing
from variants import UserError
from variants.cards import Architecture

EXPLAINED = 0.6  # a ceiling limits a kernel that reaches this share of it
LOW_OCCUPANCY = 0.25
LAUNCHES = 5  # a kernel no longer than this many empty ones is mostly launch


@dataclass(frozen=True)
class Model:
    """The time that each resource needs. They work at once, so the slowest one counts."""

    arithmetic_us: float
    memory_us: float
    loads_us: float

    @property
    def time_us(self) -> float:
        return max(self.arithmetic_us, self.memory_us, self.loads_us)

    @property
    def bound(self) -> str:
        return {self.loads_us: "loads", self.memory_us: "memory", self.arithmetic_us: "arithmetic"}[
            self.time_us
        ]


@dataclass(frozen=True)
class Rung:
    name: str
    parent: str | None
    time_us: float
    model: Model | None
    limit: str
    estimated: float | None  # speedup over the parent
    measured: float | None

    @property
    def error(self) -> float | None:
        return self.estimated / self.measured - 1 if self.estimated and self.measured else None


def rungs_of(standings: Standings) -> list[Rung]:
    """Stale rows are left out: their headers no longer describe what was timed."""
    timed = {row.record.variant: row for row in standings.rows if row.time_us}
    times = {name: row.time_us or 0.0 for name, row in timed.items()}
    models = {name: model_of(standings, row) for name, row in timed.items()}
    rungs = []
    for name, row in timed.items():
        parent = row.variant.parent if row.variant else None
        model, parent_model = models[name], models.get(parent or "")
        estimated = parent_model.time_us / model.time_us if model and parent_model else None
        measured = times[parent] / times[name] if parent in times else None
        rungs.append(
            Rung(name, parent, times[name], model, _limit(standings, row, model), estimated, measured)
        )
    return rungs


def model_of(standings: Standings, row: Standing) -> Model | None:
    """None for a variant whose header has no usable `[loads]`."""
    variant, ceilings, problem = row.variant, standings.ceilings, standings.problem
    if not (variant and variant.loads and ceilings):
        return None
    scope = variant.scope(problem, row.record.config, Architecture.named(row.record.arch))
    rates = {"global": ceilings.cached_loads, "shared": ceilings.shared_loads}
    try:
        # Both kinds of load pass through one pipeline, so their times add.
        each_us = sum(float(loads(scope)) / rates[memory] for memory, loads in variant.loads.items())
    except (UserError, ValueError):
        return None
    words = problem.precision.itemsize / 4  # the ceilings count loads of four bytes
    multiply_adds = problem.flops / 2
    return Model(
        ceilings.arithmetic_us(problem), ceilings.memory_us(problem), multiply_adds * words * each_us
    )


def _limit(standings: Standings, row: Standing, model: Model | None) -> str:
    ceilings, record, time_us = standings.ceilings, row.record, row.time_us
    if not (ceilings and time_us):
        return ""
    known = model or Model(
        ceilings.arithmetic_us(standings.problem), ceilings.memory_us(standings.problem), 0
    )
    share = known.time_us / time_us
    if share >= EXPLAINED:
        return f"{known.bound} ({share:.0%})"
    if time_us <= LAUNCHES * ceilings.launch_us:
        return "the launch"
    nearest = f"{known.bound} {share:.0%}"
    if record.spill_bytes:
        return f"spills of {record.spill_bytes} B ({nearest})"
    if record.occupancy and record.occupancy < LOW_OCCUPANCY:
        return f"{record.occupancy:.0%} occupancy ({nearest})"
    return f"no ceiling ({nearest})"
