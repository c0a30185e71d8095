"""What the records say of one problem on one card: each variant's best, the winner, and any tie."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tuner.judge import EMULATOR
from tuner.results.freshness import Freshness
from tuner.results.records import Record
from tuner.timing.ceilings import Ceilings
from tuner.verdict import Status
from variants import Problem, UserError, Variant
from variants.header.text import Line
from variants.library import variants_of

TIE = 0.005  # times closer than this share, or than their spreads, are called a tie


@dataclass(frozen=True)
class Standing:
    """One variant's best record or, if it has no right one, its last failure."""

    record: Record
    variant: Variant | None  # None if its file is gone
    stale: bool
    every_trial: Sequence[Record]  # oldest first
    freshness: Freshness
    prediction: Record | None = None  # of a row that only the emulator has judged

    @cached_property
    def trials(self) -> list[Record]:
        """The fresh trials or, if there are none, all of them."""
        every, is_fresh = list(self.every_trial), self.freshness.is_fresh
        # Rendering each is slow. After an edit, an end of the list is stale, or the default has two hashes.
        is_unedited = all(map(is_fresh, every[:1] + every[-1:])) and not _has_two_editions(every)
        return every if self.stale or is_unedited else list(filter(is_fresh, every))

    @property
    def changed_lines(self) -> list[Line]:
        """The lines that its configuration changes in a file that has no header."""
        is_right = not self.stale and self.record.status is Status.OK
        return (
            list(self.variant.changed_lines(self.record.config).values()) if self.variant and is_right else []
        )

    @property
    def is_failure(self) -> bool:
        """Whether the code as it is now was judged, and no configuration was right."""
        return not self.stale and self.record.status is not Status.OK

    @property
    def time_us(self) -> float | None:
        """The time, or None if it is stale."""
        return None if self.stale else self.record.time_us


@dataclass(frozen=True)
class Standings:
    problem: Problem
    gpu: str
    rows: Sequence[Standing]  # in the ladder's order, then users' own
    peers: Sequence[Record]
    baseline: Record | None
    ceilings: Ceilings | None

    @property
    def winner(self) -> Standing | None:
        """The fastest row. It is stale only if no fresh one has a time."""
        timed = [row for row in self.rows if row.record.time_us]
        return min(timed, key=lambda row: (row.stale, row.record.time_us), default=None)

    @property
    def floor_us(self) -> float | None:
        is_known = self.problem.operation.is_built_in or self.problem.operation.inputs  # not in early records
        return self.ceilings.floor_us(self.problem) if self.ceilings and is_known else None

    def row(self, name: str) -> Standing | None:
        return next((row for row in self.rows if row.record.variant == name), None)

    def peer_beside(self, row: Standing) -> Record | None:
        """The fastest peer that was timed in the same run as this row."""
        same_run = [peer for peer in self.peers if peer.run == row.record.run and peer.time_us]
        return min(same_run, key=lambda peer: peer.time_us or 0, default=None)

    def ties_with_winner(self, row: Standing) -> bool:
        winner = self.winner
        if winner is None or row is winner or not (row.time_us and winner.time_us):
            return False
        spreads = ((row.record.spread_us or 0) + (winner.record.spread_us or 0)) / 2
        return row.time_us - winner.time_us <= max(spreads, TIE * winner.time_us)


def standings_of(records: Iterable[Record], problem: Problem, gpu: str, freshness: Freshness) -> Standings:
    """The emulator's verdict fills in for a missing one, and its failure replaces a stale one."""
    by_variant: dict[str, list[Record]] = defaultdict(list)
    emulated: dict[str, list[Record]] = defaultdict(list)
    predictions: dict[str, list[Record]] = defaultdict(list)
    others: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        if record.kind in ("trial", "final") and record.gpu in (gpu, EMULATOR) and record.is_about(problem):
            (emulated if record.gpu == EMULATOR else by_variant)[record.variant].append(record)
        elif record.kind == "prediction" and record.is_about(problem):
            predictions[record.variant].append(record)
        elif record.gpu == gpu and (record.kind == "ceilings" or record.is_about(problem)):
            others[record.kind].append(record)
    ladder = [variant.name for variant in _ladder(problem)]
    rows = {name: _standing(found, freshness) for name, found in by_variant.items()}
    for name, found in emulated.items():
        if name not in rows:
            rows[name] = _at_best_prediction(_standing(found, freshness), predictions[name])
        elif rows[name].stale and (row := _standing(found, freshness)).is_failure:
            rows[name] = row
    names = [name for name in ladder if name in rows] + sorted(rows.keys() - set(ladder))
    return Standings(
        problem=problem,
        gpu=gpu,
        rows=[rows[name] for name in names],
        peers=others["peer"],
        baseline=others["baseline"][-1] if others["baseline"] else None,
        ceilings=Ceilings(**others["ceilings"][-1].details) if others["ceilings"] else None,
    )


def all_standings(records: Sequence[Record], freshness: Freshness) -> Iterator[Standings]:
    """Yields the standings of each problem and card. The emulator counts only where no card has timed it."""
    groups: dict[tuple[str, int, str], list[Record]] = defaultdict(list)
    for record in records:
        groups[record.layer, record.batch, record.precision].append(record)
    ceilings = groups.pop(("", 0, ""), [])
    for group in groups.values():
        kernels = [record for record in group if record.kind in ("trial", "final")]
        gpus = {record.gpu for record in kernels}
        for gpu in sorted(gpus - {EMULATOR} or gpus):
            yield standings_of([*ceilings, *group], kernels[-1].problem, gpu, freshness)


def ranked(records: Sequence[Record]) -> list[Record]:
    """One variant's right records, the most believable best first.

    The last final outranks all before it, because the least of many quick timings is partly luck.
    """
    # Code that has once been wrong is never trusted again. A time-out is forgiven if it later passes.
    latest = {record.source_hash: record for record in records}
    failed = {r.source_hash for r in records if r.status not in (Status.OK, Status.TIMEOUT)}
    failed |= {source_hash for source_hash, record in latest.items() if record.status is Status.TIMEOUT}
    right = [r for r in records if r.status is Status.OK and r.source_hash not in failed]
    last_final = next((record for record in reversed(right) if record.kind == "final"), None)

    def order(record: Record) -> tuple[bool, float]:
        is_outranked = last_final and record.run != last_final.run and record.created < last_final.created
        return bool(is_outranked), record.time_us or 0

    return sorted(right, key=order)


def microjoules(record: Record) -> float | None:
    """Returns the energy of one call, where it was measured."""
    return 1e6 * record.details.get("joules", 0) or None


def by_energy(records: Sequence[Record]) -> list[Record]:
    return sorted(filter(microjoules, records), key=lambda record: microjoules(record) or 0)


def by_card(predictions: Sequence[Record]) -> list[Record]:
    """Puts last the predictions for the card that has the most kernels, or else the latest one."""
    kernels = Counter(gpu for gpu, _ in {(r.gpu, (r.variant, r.config)) for r in predictions})
    latest = {record.gpu: index for index, record in enumerate(predictions)}
    return sorted(predictions, key=lambda record: (kernels[record.gpu], latest[record.gpu]))


def fastest_on_last_card(predictions: Sequence[Record]) -> list[Record]:
    """Returns each configuration's latest prediction for the card that comes last, the fastest first."""
    latest = {(r.variant, r.path, r.config): r for r in predictions if r.gpu == predictions[-1].gpu}
    return sorted(latest.values(), key=lambda record: record.details["time_us"])


def _has_two_editions(trials: Sequence[Record]) -> bool:
    return len({(trial.config, trial.source_hash) for trial in trials}) > len({t.config for t in trials})


def _ladder(problem: Problem) -> tuple[Variant, ...]:
    try:
        return variants_of(problem.operation)
    except UserError:  # a file beside a user's operation that does not load
        return ()


def _at_best_prediction(row: Standing, predictions: Sequence[Record]) -> Standing:
    """Takes the right configuration that is predicted fastest, on the card that `by_card` prefers."""
    right = {trial.config: trial for trial in ranked(row.trials)} if predictions and not row.stale else {}
    known = by_card([each for each in predictions if each.config in right and row.freshness.is_fresh(each)])
    best = next(iter(fastest_on_last_card(known)), None)
    return replace(row, record=right[best.config], prediction=best) if best else row


def _standing(records: list[Record], freshness: Freshness) -> Standing:
    candidates = ranked(records)
    best = next(filter(freshness.is_fresh, candidates), None)
    failures = (record for record in reversed(records) if record.status is not Status.OK)
    best = best or next(filter(freshness.is_fresh, failures), None)
    shown = best or (candidates or records)[0]
    trials = [record for record in records if record.kind == "trial"]
    return Standing(shown, freshness.variant_of(shown), best is None, trials, freshness)
