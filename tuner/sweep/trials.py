"""Where a sweep's answers come from: a device, or measurements that were recorded earlier."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Protocol

from tuner.checking.real_size import check_at_any_size
from tuner.results.freshness import Freshness
from tuner.results.records import Record
from tuner.results.standings import microjoules
from tuner.sweep.recorder import Recorder
from tuner.verdict import Rejected, Status, Verdict
from variants import Config, Problem, UserError, Variant, render
from variants.space import Space

HARMLESS_SPILL = 16  # bytes. In the long recorded searches, none with more came within 5% of the best.
BestSoFar = Callable[[], float | None]


class Trials(Protocol):
    problem: Problem
    origin: str  # only searches with the same origin share their answers
    depth: int  # how many trials to have under way
    cards: int  # that time them

    def space(self, variant: Variant) -> Space: ...

    def known(self, variant: Variant) -> list[Record]:
        """The trials that need not be made again."""

    def start(self, variant: Variant, config: Config, best_us: BestSoFar) -> Future[Record]: ...

    def compile(self, variant: Variant, config: Config) -> Future[bool]:
        """So that a later trial of it is quick. False if it does not compile, or spills."""

    def cost_of(self, record: Record) -> float | None:
        """Returns what the search makes small."""

    def adopt(self, record: Record) -> None:
        """Keeps a trial that another worker of a shared search made."""


def fresh_trials(records: Sequence[Record], problem: Problem, gpu: str, variant: Variant) -> list[Record]:
    freshness = Freshness(variant)
    mine = (r for r in records if (r.kind, r.gpu, r.variant) == ("trial", gpu, variant.name))
    return [record for record in mine if record.is_about(problem) and freshness.is_fresh(record)]


class LiveTrials:
    """Compiled, validated and, on a GPU, timed."""

    def __init__(self, recorder: Recorder, problem: Problem) -> None:
        self.problem, self.origin, self.depth = problem, recorder.judge.name, recorder.judge.depth
        self._recorder, self._judge = recorder, recorder.judge
        self.cards = len(self._judge.cards)
        if self._judge.for_energy:
            self.origin += ", for energy"

    def space(self, variant: Variant) -> Space:
        return variant.space(self.problem, self._judge.arch)

    def known(self, variant: Variant) -> list[Record]:
        """One that ran out of time gets another try when --timeout has been raised."""
        records = fresh_trials(self._recorder.store.read(), self.problem, self._judge.name, variant)
        allowed = self._judge.timeout or 0
        return [
            record
            for record in records
            if record.status is not Status.TIMEOUT or record.details.get("timeout_s", 0) >= allowed
            if not record.time_us or self.cost_of(record)
        ]

    def start(self, variant: Variant, config: Config, best_us: BestSoFar) -> Future[Record]:
        return self._judge.submit(self._try, variant, config, best_us)

    def compile(self, variant: Variant, config: Config) -> Future[bool]:
        def is_sound() -> bool:
            try:
                used = self._judge.compile(render(variant, self.problem, config, self._judge.arch)).resources
            except (UserError, Rejected):
                return False
            return not used or used.spill_bytes <= HARMLESS_SPILL

        return self._judge.submit(is_sound)

    def cost_of(self, record: Record) -> float | None:
        return microjoules(record) if self._judge.for_energy else record.time_us

    def adopt(self, record: Record) -> None:
        self._recorder.store.append(record)

    def _try(self, variant: Variant, config: Config, best_us: BestSoFar) -> Record:
        try:
            source = render(variant, self.problem, config, self._judge.arch)
        except UserError as error:
            digest, verdict = "", Verdict(Status.INVALID, str(error))
        else:
            judge, digest = self._judge, source.digest
            if judge.card:
                verdict = judge.measure(source, best_us)
            else:
                verdict = check_at_any_size(judge, variant, self.problem, config)
        return self._recorder.add_kernel("trial", self.problem, variant, config, digest, verdict)


class RecordedTrials:
    """Looked up. The space is what was measured then."""

    depth, cards = 1, 0

    def __init__(
        self, records: Sequence[Record], problem: Problem, gpu: str, variants: Sequence[Variant]
    ) -> None:
        self.problem, self.origin = problem, f"recorded on {gpu}"
        self.answers = {
            variant: {record.config: record for record in fresh_trials(records, problem, gpu, variant)}
            for variant in variants
        }
        self.variants = [variant for variant in variants if self.answers[variant]]

    def space(self, variant: Variant) -> Space:
        return Space.of(variant.params, filter(Space(variant.params).allows, self.answers[variant]))

    def known(self, variant: Variant) -> list[Record]:
        return []

    def start(self, variant: Variant, config: Config, best_us: BestSoFar) -> Future[Record]:
        answer: Future[Record] = Future()
        answer.set_result(self.answers[variant][config])
        return answer

    def compile(self, variant: Variant, config: Config) -> Future[bool]:
        (done := Future[bool]()).set_result(True)
        return done

    def cost_of(self, record: Record) -> float | None:
        return record.time_us

    def adopt(self, record: Record) -> None:
        """Nothing here is the user's to keep."""
