"""`predict`, and the predictions that `sweep` and `report` ask for."""

import math
import os
import random
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from experiments.layers import find_problem
from experiments.recorded import recorded
from experiments.winners import Choice, recorded_failure, variant_choice
from tuner import Record, Standings, Status, Store, Verdict
from tuner.judge import EMULATOR
from tuner.predict import Prediction, predict
from tuner.predict.cards import FITTED, Card, find_card
from tuner.results.freshness import Freshness
from tuner.results.records import about
from tuner.results.standings import all_standings, standings_of
from tuner.sweep.recorder import identity_of
from tuner.verdict import Rejected
from variants import Config, Problem, UserError, Variant, render
from variants.library import parent_of

MOST_SWEEPS = 6  # as many as a report shows in full


@dataclass(frozen=True)
class Predicted:
    """One configuration's prediction, or the verdict that says why it has none."""

    variant: Variant
    config: Config
    problem: Problem
    card: Card
    prediction: Prediction | None
    verdict: Verdict

    @property
    def time_us(self) -> float:
        return self.prediction.time_us if self.prediction else math.inf

    def as_record(self, folder: Path = Path()) -> Record:
        """The time goes into its details, so that nothing can take it for a measurement."""
        arch = self.card.arch
        source_hash = render(self.variant, self.problem, self.config, arch).digest
        return Record(
            "prediction",
            self.card.name,
            arch=arch.number,
            multiprocessors=arch.multiprocessors,
            **about(self.problem),
            **identity_of(self.problem, self.variant, self.config, source_hash, folder),
            details=self.prediction.summary() if self.prediction else {},
        )


def card_for(wanted: str, store: Store) -> Card:
    """Finds a card: by default the last that the user measured, or the one that the model was fitted to."""
    own = store.read(["ceilings", "calibration"])
    if not wanted and (ceilings := [record for record in own if record.kind == "ceilings"]):
        return Card.measured(ceilings[-1]).calibrated(own)
    return find_card(wanted or FITTED, [*recorded("ceilings"), *own])


def best_known(variants: Sequence[Variant], problem: Problem, card: Card, store: Store) -> list[Config]:
    """Returns each variant's measured or predicted winner, or else what a sweep would start from."""
    own, freshness = store.read(), Freshness(*variants)

    def best_of(variant: Variant) -> Config:
        render(variant, problem, arch=card.arch)  # raises if it does not apply
        if not variant.params:
            return Config()
        for records in (own, recorded("final")):
            mine = [record for record in records if record.variant == variant.name]
            row = standings_of(mine, problem, card.name, freshness).row(variant.name)
            if row and (row.time_us or row.prediction):
                return row.record.config
        return variant_choice(variant, problem, card.arch, own).config

    return list(map(best_of, variants))


def some_configs(variant: Variant, problem: Problem, card: Card, first: Config, count: int) -> list[Config]:
    """Returns `first`, and then others in a random order that is always the same."""
    others = list(variant.space(problem, card.arch).candidates) if count > 1 else []
    random.Random(0).shuffle(others)
    return list(dict.fromkeys([first, *others]))[:count]


def predict_each(
    kernels: Iterable[tuple[Variant, Config]], problem: Problem, card: Card, own: Sequence[Record] = ()
) -> list[Predicted]:
    """Predicts in parallel what the emulator can count. A kernel that `own` shows wrong gets no time."""

    def predict_one(kernel: tuple[Variant, Config]) -> Predicted:
        variant, config = kernel[0], kernel[0].in_order(kernel[1])
        if failure := recorded_failure(Choice(variant, config, "predicted"), problem, own):
            return Predicted(variant, config, problem, card, None, Verdict(failure.status, failure.message))
        try:
            found, verdict = predict(render(variant, problem, config, card.arch), card), Verdict(Status.OK)
        except Rejected as rejected:
            found, verdict = None, Verdict(rejected.status, rejected.message)
        return Predicted(variant, config, problem, card, found, verdict)

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return list(threads.map(predict_one, (kernel for kernel in kernels if kernel[0].can_be_counted)))


def keep(store: Store, predicted: Iterable[Predicted]) -> None:
    """Stores the predictions that the results lack."""

    def key(record: Record) -> tuple[object, ...]:
        return record.gpu, record.variant, record.config, record.source_hash, record.details["time_us"]

    known = set(map(key, store.read(["prediction"])))
    for record in (each.as_record(store.folder) for each in predicted if each.prediction):
        if key(record) not in known:
            store.append(record)


def rank_validated(store: Store, standings: Standings, asked: Sequence[str]) -> list[Predicted]:
    """Predicts and stores the user's configurations that the emulator has found right in a sweep."""
    card, problem = card_for("", store), standings.problem
    kernels = [
        (row.variant, trial.config)
        for row in standings.rows
        if row.variant and row.record.variant in asked and row.record.gpu == EMULATOR
        if not row.variant.is_built_in and not row.stale
        for trial in row.trials
        if trial.status in (Status.OK, Status.NOT_CHECKED)
        and not row.variant.why_not(problem, card.arch, trial.config)
    ]
    keep(store, predicted := predict_each(dict.fromkeys(kernels), problem, card))
    return predicted


def complete(store: Store, named: Sequence[Variant] = (), layer: str = "") -> None:
    """Stores what a report sets beside the user's latest results: their predictions, and their baselines'.

    Host code runs only if its file is among the `named`.
    """
    own, freshness = store.read(), Freshness(*named)
    known = {
        (r.gpu, r.variant, r.config, r.problem)
        for r in own
        if r.kind == "prediction" and freshness.is_fresh(r)
    }
    for standings in _latest_sweeps(own, freshness, named, layer):
        problem, is_timed = standings.problem, standings.gpu != EMULATOR
        with suppress(UserError):  # the card has no ceilings, a tool is missing, or the folder is read-only
            card = card_for(standings.gpu if is_timed else "", store)
            rows = [row for row in standings.rows if row.variant and not row.stale and not row.is_failure]
            rows = [row for row in rows if not named or row.variant in named]
            kernels = {
                row.variant: row.record.config
                for row in rows
                if row.variant and (row.time_us or not row.variant.is_built_in)
            }
            mine = [variant for variant in (*kernels, *named) if not variant.is_built_in]
            baselines = dict.fromkeys([*named, *filter(None, (parent_of(each, mine) for each in mine))])
            covered = {variant.path for variant in kernels}
            lacking = [v for v in baselines if v.path not in covered and not v.why_not(problem, card.arch)]
            kernels |= zip(lacking, best_known(lacking, problem, card, store), strict=True)
            wanted = [
                (variant, config)
                for variant, config in kernels.items()
                if (card.name, variant.name, config, problem) not in known
                if variant in named or not render(variant, problem, config, card.arch).host
            ]
            keep(store, predict_each(wanted, problem, card))


def _latest_sweeps(
    own: Sequence[Record], freshness: Freshness, named: Sequence[Variant], layer: str
) -> list[Standings]:
    """Returns each layer's standings at its largest batch, the most recent first."""
    names, shape = {variant.name for variant in named}, layer and find_problem(layer).shape_text
    kinds = ("trial", "final", "prediction") if named else ("trial", "final")
    judged = [r for r in own if r.kind in kinds and (not names or r.variant in names)]
    order = {(record.layer, record.precision): index for index, record in enumerate(judged)}
    subjects = [r for r in own if (r.layer, r.precision) in order and shape in ("", r.problem.shape_text)]
    found = list(all_standings(subjects, freshness))
    swept = {standings.problem for standings in found}
    predicted = dict.fromkeys((r.problem, r.gpu) for r in subjects if r.kind == "prediction")
    found += [standings_of([], problem, gpu, freshness) for problem, gpu in predicted if problem not in swept]
    by_batch = sorted(found, key=lambda standings: standings.problem.batch)
    largest = {(s.problem.layer, s.problem.precision.name, s.gpu): s for s in by_batch}
    return [largest[key] for key in sorted(largest, key=lambda key: -order[key[:2]])][:MOST_SWEEPS]
