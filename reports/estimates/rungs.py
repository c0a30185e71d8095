"""A rung's time as its header and the card's ceilings predict it, with no use of any kernel's time."""

from dataclasses import dataclass, replace

from tuner import Record, Standings
from tuner.results.standings import Standing
from variants import Source, UserError, render

EXPLAINED = 0.6  # a ceiling limits a kernel that reaches this share of it
BEATEN = 1.15  # beyond this share of a ceiling, the count of the work must be wrong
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
    def ceiling(self) -> str:
        names = {self.loads_us: "loads", self.memory_us: "memory", self.arithmetic_us: "arithmetic"}
        return names[self.time_us]


@dataclass(frozen=True)
class Rung:
    name: str
    parent: str | None
    time_us: float
    model: Model | None
    estimated: float | None  # speedup over the parent
    measured: float | None
    ceiling: str = ""  # the nearest one
    reached: float | None = None  # of that ceiling
    limit: str = ""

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
        rung = Rung(name, parent, times[name], model, estimated, measured)
        rungs.append(_with_limit(rung, row.record, standings))
    return rungs


def model_of(standings: Standings, row: Standing) -> Model | None:
    """None for a variant whose header has no usable `[loads]`."""
    variant, ceilings, problem = row.variant, standings.ceilings, standings.problem
    if not (variant and variant.loads and ceilings):
        return None
    arch = row.record.architecture
    scope = variant.scope(problem, row.record.config, arch)
    rates = {"global": ceilings.cached_loads, "shared": ceilings.shared_loads}
    try:
        # Both kinds of load pass through one pipeline, so their times add.
        each_us = sum(float(loads(scope)) / rates[memory] for memory, loads in variant.loads.items())
        arithmetic_us = ceilings.arithmetic_us(problem) / (
            float(variant.saving(scope)) if variant.saving else 1
        )
    except (UserError, ValueError, ZeroDivisionError):
        return None
    multiply_adds = problem.flops / 2
    words = problem.real.itemsize / 4  # the ceilings count 4-byte loads
    # What one launch leaves for the next is written and read back, unless it fits in L2.
    scratch = _scratch_bytes(render(variant, problem, row.record.config, arch))
    scratch_us = 2 * scratch / ceilings.memory_bytes if scratch > ceilings.l2_bytes else 0
    memory_us = ceilings.memory_us(problem) + scratch_us
    return Model(arithmetic_us, memory_us, multiply_adds * words * each_us)


def _scratch_bytes(source: Source) -> int:
    elements = sum(size for name, size in source.workspaces.items() if name not in source.prepared)
    return elements * source.problem.real.itemsize


def _with_limit(rung: Rung, record: Record, standings: Standings) -> Rung:
    if not (ceilings := standings.ceilings):
        return rung
    problem = standings.problem
    known = rung.model or Model(ceilings.arithmetic_us(problem), ceilings.memory_us(problem), loads_us=0)
    reached = known.time_us / rung.time_us
    if reached > BEATEN:
        limit = "unknown; it beats the model"
    elif reached >= EXPLAINED:
        limit = known.ceiling
    elif rung.time_us <= LAUNCHES * ceilings.launch_us:
        limit = "the launch"
    elif record.spill_bytes:
        limit = "register spills"
    elif record.occupancy and record.occupancy < LOW_OCCUPANCY:
        limit = f"{record.occupancy:.0%} occupancy"
    else:
        limit = "overhead"
    return replace(rung, ceiling=known.ceiling, reached=reached, limit=limit)
