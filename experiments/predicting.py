"""`predict`, and the predictions that `sweep` and `report` ask for."""

import math
import os
import random
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from experiments.recorded import recorded
from experiments.winners import variant_choice
from tuner import Record, Standings, Status, Store, Verdict
from tuner.judge import EMULATOR
from tuner.predict import Prediction, predict
from tuner.predict.cards import FITTED, Card, find_card
from tuner.results.freshness import Freshness
from tuner.results.records import about
from tuner.results.standings import Standing, standings_of
from tuner.verdict import Rejected
from variants import Config, Problem, UserError, Variant, render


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
        path, arch = "" if self.variant.is_built_in else str(self.variant.path), self.card.arch
        return Record(
            "prediction",
            self.card.name,
            arch=arch.number,
            multiprocessors=arch.multiprocessors,
            **about(self.problem),
            variant=self.variant.name,
            path=path,
            relative_path=path and os.path.relpath(path, folder.resolve()),
            config=self.config,
            source_hash=render(self.variant, self.problem, self.config, arch).digest,
            details=self.prediction.summary() if self.prediction else {},
        )


def card_for(wanted: str, store: Store) -> Card:
    """By default the last card that the user has measured, or else the one that the model was fitted to."""
    own = store.read(["ceilings", "calibration"])
    if not wanted and (ceilings := [record for record in own if record.kind == "ceilings"]):
        return Card.measured(ceilings[-1]).calibrated(own)
    return find_card(wanted or FITTED, [*recorded("ceilings"), *own])


def best_known(variants: Sequence[Variant], problem: Problem, card: Card, store: Store) -> list[Config]:
    """Each variant's measured winner on this card, or else the one that a sweep would start from."""
    own, freshness = store.read(), Freshness(*variants)

    def best_of(variant: Variant) -> Config:
        render(variant, problem, arch=card.arch)  # raises if it does not apply
        if not variant.params:
            return Config()
        for records in (own, recorded("final")):
            mine = [record for record in records if record.variant == variant.name]
            row = standings_of(mine, problem, card.name, freshness).row(variant.name)
            if row and row.time_us:
                return row.record.config
        return variant_choice(variant, problem, card.arch, own).config

    return list(map(best_of, variants))


def some_configs(variant: Variant, problem: Problem, card: Card, first: Config, count: int) -> list[Config]:
    """`first`, and others in a random order that is always the same."""
    others = list(variant.space(problem, card.arch).candidates) if count > 1 else []
    random.Random(0).shuffle(others)
    return list(dict.fromkeys([first, *others]))[:count]


def predict_each(kernels: Iterable[tuple[Variant, Config]], problem: Problem, card: Card) -> list[Predicted]:
    """They compile side by side."""

    def predict_one(kernel: tuple[Variant, Config]) -> Predicted:
        variant, config = kernel[0], kernel[0].in_order(kernel[1])
        try:
            found, verdict = predict(render(variant, problem, config, card.arch), card), Verdict(Status.OK)
        except Rejected as rejected:
            found, verdict = None, Verdict(rejected.status, rejected.message)
        return Predicted(variant, config, problem, card, found, verdict)

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return list(threads.map(predict_one, kernels))


def keep(store: Store, predicted: Iterable[Predicted]) -> None:
    """Stores those that the results lack."""
    known = [(r.gpu, r.variant, r.source_hash, r.details) for r in store.read(["prediction"])]
    for record in (each.as_record(store.folder) for each in predicted if each.prediction):
        if (record.gpu, record.variant, record.source_hash, record.details) not in known:
            store.append(record)


def rank_validated(store: Store, standings: Standings, asked: Sequence[str]) -> list[Predicted]:
    """After a sweep with no GPU: the user's configurations that the emulator has found right."""
    card, problem = card_for("", store), standings.problem
    kernels = [
        (row.variant, trial.config)
        for row in standings.rows
        if row.variant and row.record.variant in asked and row.record.gpu == EMULATOR
        if not row.variant.is_built_in and not row.stale
        for trial in row.trials
        if trial.status is Status.OK and not row.variant.why_not(problem, card.arch, trial.config)
    ]
    keep(store, predicted := predict_each(dict.fromkeys(kernels), problem, card))
    return predicted


def for_report(rows: Sequence[Standing], records: Sequence[Record]) -> list[Record]:
    """Of timed rows of one problem. A report runs nobody's host code, and needs no compiler."""
    problem, card = rows[0].record.problem, find_card(rows[0].record.gpu, records)
    kernels = [(row.variant, row.record.config) for row in rows if row.variant]
    with suppress(UserError):
        plain = [(v, config) for v, config in kernels if not render(v, problem, config, card.arch).host]
        predicted = predict_each(plain, problem, card)
        return [each.as_record() for each in predicted if each.prediction]
    return []
