"""Turns a judge's verdicts into records, and stores each as soon as it is made."""

from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from tuner.ceilings import Ceilings, measure_ceilings
from tuner.judge import Judge
from tuner.records import Record, about, outcome_of
from tuner.store import Store
from tuner.verdict import Status, Verdict
from variants import Config, Problem, Variant


class Recorder:
    def __init__(self, judge: Judge, store: Store) -> None:
        self.judge, self.store = judge, store
        driver = judge.card.driver if judge.card else ""
        self._machine = {
            "gpu": judge.name,
            "driver": driver,
            "arch": judge.arch.number,
            "compiler": judge.compiler,
        }

    @cached_property
    def ceilings(self) -> Ceilings | None:
        """Those of the card in use, measured once for each results folder and driver."""
        if not self.judge.card:
            return None
        for record in reversed(self.store.read()):
            if record.kind == "ceilings" and (record.gpu, record.driver) == (
                self.judge.name,
                self.judge.card.driver,
            ):
                return Ceilings(**record.details)
        ceilings = self.judge.on_gpu(measure_ceilings)
        self.add("ceilings", details=asdict(ceilings))
        return ceilings

    def add(
        self, kind: str, problem: Problem | None = None, verdict: Verdict | None = None, **more: Any
    ) -> Record:
        values = (
            self._machine
            | (about(problem) if problem else {})
            | (outcome_of(verdict) if verdict else {})
            | more
        )
        return self.store.append(Record(kind, **values))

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
        path = "" if variant.is_built_in else str(variant.path)
        identity = {"variant": variant.name, "path": path, "config": config, "source_hash": source_hash}
        return self.add(kind, problem, self._unless_impossible(problem, verdict), **identity, **more)

    def _unless_impossible(self, problem: Problem, verdict: Verdict) -> Verdict:
        if (
            verdict.timing
            and self.ceilings
            and verdict.timing.time_us < self.ceilings.impossible_below_us(problem)
        ):
            message = (
                f"It took {verdict.timing.time_us:.3g} µs, but its data needs {self.ceilings.memory_us(problem):.3g} µs "
                "to cross the memory bus. It must be skipping work."
            )
            return replace(verdict, status=Status.WRONG, message=message, timing=None)
        return verdict
