"""Turns a judge's verdicts into records, and stores each as soon as it is made."""

import os
from dataclasses import asdict, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tuner.judge import Judge
from tuner.results.freshness import binary_hash
from tuner.results.records import Record, about, outcome_of
from tuner.results.store import Store
from tuner.timing.ceilings import Ceilings, measure_ceilings
from tuner.verdict import Status, Verdict
from variants import Config, Problem, Variant, render
from variants.model.described import describe


def identity_of(
    problem: Problem, variant: Variant, config: Config, source_hash: str, results: Path
) -> dict[str, Any]:
    """Returns the fields by which a record in the folder `results` names its kernel and its operation."""
    path = "" if variant.is_built_in else str(variant.path)
    return {
        "variant": variant.name,
        "path": path,
        "relative_path": path and os.path.relpath(path, results.resolve()),
        "config": config,
        "source_hash": source_hash,
        "operation": {}
        if problem.operation.is_built_in
        else describe(problem.operation, variant.path.parent),
    }


class Recorder:
    def __init__(self, judge: Judge, store: Store) -> None:
        self.judge, self.store = judge, store
        driver = judge.card.driver if judge.card else ""
        self._machine: dict[str, Any] = {
            "gpu": judge.name,
            "driver": driver,
            "arch": judge.arch.number,
            "multiprocessors": judge.arch.multiprocessors,
            "compiler": judge.compiler,
        }

    @cached_property
    def ceilings(self) -> Ceilings | None:
        """The ceilings of the card in use, measured once for each results folder and driver."""
        if not (card := self.judge.card):
            return None
        for record in reversed(self.store.read()):
            is_of_card = (record.kind, record.gpu, record.driver) == ("ceilings", card.name, card.driver)
            has_every_rate = len(record.details) == len(fields(Ceilings))
            if is_of_card and has_every_rate:
                return Ceilings(**record.details)
        ceilings = self.judge.on_gpu(measure_ceilings)
        self.add("ceilings", details=asdict(ceilings))
        return ceilings

    def add(
        self, kind: str, problem: Problem | None = None, verdict: Verdict | None = None, **more: Any
    ) -> Record:
        subject, outcome = about(problem) if problem else {}, outcome_of(verdict) if verdict else {}
        return self.store.append(Record(kind, **self._machine | subject | outcome | more))

    def add_kernel(
        self,
        kind: str,
        problem: Problem,
        variant: Variant,
        config: Config,
        source_hash: str,
        verdict: Verdict,
        **more: Any,
    ) -> Record:
        identity = identity_of(problem, variant, config, source_hash, self.store.folder)
        if self.judge.card and verdict.resources:  # it has compiled, so this finds it in the cache
            identity["binary_hash"] = binary_hash(render(variant, problem, config, self.judge.arch))
        if verdict.status is Status.TIMEOUT and self.judge.timeout:
            more["details"] = {"timeout_s": self.judge.timeout}
        return self.add(kind, problem, self._unless_impossible(problem, verdict), **identity, **more)

    def _unless_impossible(self, problem: Problem, verdict: Verdict) -> Verdict:
        timing = verdict.timing
        # A user's operation may rightly leave much of its input unread.
        ceilings = self.ceilings if timing and problem.operation.is_built_in else None
        if not timing or not ceilings or timing.time_us >= ceilings.impossible_below_us(problem):
            return verdict
        message = (
            f"It took {timing.time_us:.3g} µs, but its data needs {ceilings.memory_us(problem):.3g} µs "
            "to cross the memory bus. It must be skipping work."
        )
        return replace(verdict, status=Status.WRONG, message=message, timing=None)
