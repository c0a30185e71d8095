"""What the records say of the kernels that a report is about."""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.layers import catalogue_order, find_problem
from experiments.networks.catalogue import find_network
from experiments.recorded import recorded
from reports.evidence import networks_using
from reports.frames import Row, frame_of, groups, rows_of
from reports.tables import problem_row
from reports.wording import command_for
from tuner import Record, Standings, Status, Store
from tuner.installation import program
from tuner.judge import EMULATOR
from tuner.results.freshness import Freshness
from tuner.results.standings import all_standings, by_card, fastest_on_last_card, standings_of
from variants import Problem, UserError, Variant
from variants.library import parent_of

CASE = ["layer", "batch", "gpu"]  # a kernel and its baseline are compared where these agree
UNCHECKED = "not checked"
KEYS = ("variant", "layer", "config", "op_us", "predicted_us", "predicted_gpu", "is_right", "edits")


@dataclass(frozen=True)
class Study:
    variants: Sequence[Variant]
    baselines: dict[Variant, Variant]  # a kernel may have none
    records: Sequence[Record]  # those of a studied kernel have its name
    layer: str = ""  # if the user named one

    @cached_property
    def kernels(self) -> list[Variant]:
        """The baselines, and then the variants."""
        others = [one for one in self.baselines.values() if one not in self.variants]
        return list(dict.fromkeys([*others, *self.variants]))

    @cached_property
    def freshness(self) -> Freshness:
        return Freshness(*self.kernels)

    @cached_property
    def results(self) -> pd.DataFrame:
        """A row for each kernel, problem and card. A stale or emulated one stays only for want of a time."""
        every = frame_of((row for kernel in self.kernels for row in self._rows(kernel)), *KEYS)
        worth = every["op_us"].notna() * 2 + ~every["stale"].astype(bool)
        kept = every[worth == worth.groupby([every[key] for key in ("variant", *CASE[:2])]).transform("max")]
        rows = rows_of(kept)
        return frame_of(({**row, **self._speedups(row, rows)} for row in rows), *KEYS)

    @cached_property
    def predictions(self) -> list[Record]:
        """The fresh ones, with the same order of cards for every kernel."""
        return by_card([r for r in self.records if r.kind == "prediction" and self.freshness.is_fresh(r)])

    def rows(self, kernel: Variant) -> list[Row]:
        return list(rows_of(self.results[self.results["variant"] == kernel.name]))

    def latest(self, kind: str, row: Row, *details: str) -> list[Record]:
        """Returns the row's last fresh record of this kind, for each card and each value of `details`."""
        problem = row["record"].problem
        mine = (r for r in self.records if (r.kind, r.variant) == (kind, row["variant"]))
        fresh = (r for r in mine if (r.layer, r.batch) == (problem.layer, problem.batch))
        fresh = (r for r in fresh if row["gpu"] in (r.gpu, EMULATOR) and self.freshness.is_fresh(r))
        return list({(r.gpu, *map(r.details.get, details)): r for r in fresh}.values())

    def network_runs(self, kernel: Variant, kind: str) -> list[Record]:
        """Returns the last inferences, trainings or stages that used the kernel as it is now."""
        last = {}
        for run in (record for record in self.records if record.kind == kind):
            used = run.details.get("kernels", ())
            is_used = any(_is_of(kernel, each["variant"], each.get("path", "")) for each in used)
            if is_used and Freshness().is_fresh(run):
                count = run.details.get("count")
                last[run.workload, run.gpu, run.precision, count, run.batch, run.variant] = run
        return list(last.values())

    def reference(self, problems: Sequence[Problem], gpu: str) -> tuple[float, str] | None:
        """Returns the best built-in kernels' summed time, and its card: this one, if it has them all."""
        built_in = [record for record in (*recorded("final"), *self.records) if not record.path]
        for card in dict.fromkeys([gpu, *(record.gpu for record in recorded("final"))]):
            winners = [standings_of(built_in, problem, card, Freshness()).winner for problem in problems]
            if all(times := [(winner and winner.time_us) or 0 for winner in winners]):
                return sum(times), card
        return None

    def gaps(self) -> list[str]:
        """Returns the commands that would add what the report lacks."""
        gaps = dict.fromkeys(gap for kernel in self.kernels for gap in self._gaps(kernel))
        return [f"{program()} {gap}" for gap in gaps if gap]

    def _gaps(self, kernel: Variant) -> Iterator[str]:
        named = f"--variant {shlex.quote(kernel.shown_path)}"
        rows = self.rows(kernel)
        every = [*rows_of(self.results)[::-1], *rows]  # its own precision, or else the baseline's
        cases = {(row["layer"], row["batch"]): row["record"].problem for row in every}
        # Where nothing has a time, a baseline's prediction is all that a comparison needs.
        is_timed = self.results["op_us"].notna().any()
        lacking = ("stale", UNCHECKED) if kernel in self.variants or is_timed else ("stale",)
        done = {(row["layer"], row["batch"]) for row in rows if row["status"] not in lacking}
        for case, problem in cases.items():
            if case not in done and problem.operation.name == kernel.op:
                yield command_for("sweep", problem, f"{named} --only")
        if not cases:
            yield f"sweep --layer {shlex.quote(self.layer or 'LAYER')} {named} --only"
        if kernel not in self.variants:
            return
        for row in [row for row in rows if row["is_right"]][-1:]:
            problem = row["record"].problem
            if not row["predicted_us"]:
                yield command_for("predict", problem, named)
            if row["op_us"] and not any(self.latest("counters", each) for each in rows):
                yield command_for("profile", problem, f"{named} --counters")
            nets = sorted(networks_using(row["layer"]))
            if nets and not (self.network_runs(kernel, "inference") or self.network_runs(kernel, "training")):
                yield f"infer --net {nets[0]} {named}"

    def _rows(self, kernel: Variant) -> Iterator[Row]:
        mine = [r for r in self.records if r.kind in ("ceilings", "peer") or r.variant == kernel.name]
        rows = [self._row(standings) for standings in all_standings(mine, self.freshness)]
        predictions = [record for record in self.predictions if record.variant == kernel.name]
        unchecked = {(r.layer, r.batch): r for r in predictions}
        for row in rows:
            unchecked.pop((row["layer"], row["batch"]), None)
        rows += [_unchecked(prediction) for prediction in unchecked.values()]
        for row in sorted((row for row in rows if row["op"] == kernel.op), key=_order):
            has_failed = row["status"] not in (Status.OK, Status.NOT_CHECKED, "stale", UNCHECKED)
            whole = {**row, **_predicted(row, () if has_failed else predictions)}
            yield whole | {"edits": whole.get("config", "") if kernel.has_own_host_code else ""}

    def _row(self, standings: Standings) -> dict[str, Any]:
        (standing,) = standings.rows
        record, time_us = standing.record, standing.time_us
        clocks = record.details if time_us else {}
        return {
            **record.to_json(),
            **problem_row(standings.problem),
            "time_us": time_us,
            "spread_us": time_us and record.spread_us,
            "op_us": clocks.get("op_time_us", time_us),
            "layer_us": clocks.get("layer_time_us"),
            "floor_us": standings.floor_us,
            "config": str(record.config),
            "status": "stale" if standing.stale else record.status.value,
            "is_right": not standing.stale and record.status is Status.OK,
            **{"stale": standing.stale, "record": record, "trials": standing.trials},
        }

    def _speedups(self, row: Row, rows: Sequence[Row]) -> Row:
        """Returns the speedups over the baseline on the same layer and card, if possible in one precision."""
        baseline = next((b.name for kernel, b in self.baselines.items() if kernel.name == row["variant"]), "")
        same = [r for r in rows if r["variant"] == baseline and all(r[key] == row[key] for key in CASE)]
        before = max(same, key=lambda other: other["precision"] == row["precision"], default={})
        pairs = {"speedup": "op_us", "device_speedup": "time_us", "predicted_speedup": "predicted_us"}
        found = {name: before.get(key) and row[key] and before[key] / row[key] for name, key in pairs.items()}
        found["before"] = before
        is_one_card = before.get("predicted_gpu") == row.get("predicted_gpu")
        return found | ({} if is_one_card else {"predicted_speedup": None})

    def sums(self, key: str = "op_us") -> list[Row]:
        """Returns a row of the layers' times for each batch, card, kernel and precision, with their sum."""
        card = "gpu" if key == "op_us" else "predicted_gpu"
        timed = self.results.dropna(subset=key).sort_values("batch", kind="stable")
        rows: list[Row] = []
        for _, case in groups(timed, ["batch", card]):
            layers = list(dict.fromkeys(case["label"]))
            for first, mine in groups(case, ["variant", "precision"]):
                total = mine[key].sum() if len(mine) == len(layers) else None
                gains = mine["speedup" if key == "op_us" else "predicted_speedup"]
                before = (mine[key] * gains).sum() if gains.notna().all() else None
                rows.append(
                    {
                        **{name: first[name] for name in ("variant", "precision", "batch")},
                        **{f"{label} us": us for label, us in zip(mine["label"], mine[key], strict=True)},
                        "gpu": first[card],
                        "layers": layers,
                        "sum_us": total,
                        "speedup": total and before and before / total,
                        "edits": _edits(mine["label"], mine["edits"]),
                        "problems": [record.problem for record in mine["record"]],
                    }
                )
        return rows


def study_of(
    results: Path, variants: Sequence[Variant], baseline: Variant | None, layer: str, net: str
) -> Study:
    kernels = _named_apart([*variants, baseline] if baseline else variants)
    mine = list(dict.fromkeys(kernels[variant.path] for variant in variants))
    baselines = {v: kernels[baseline.path] if baseline else parent_of(v, mine) for v in mine}
    named = find_problem(layer) if layer else None
    wanted = named.operation.name if named else baseline and baseline.op
    if wanted and all(variant.op != wanted for variant in mine):
        raise UserError(f"{mine[0].name} computes {mine[0].op}, so it cannot be compared on {wanted}.")
    study = Study(mine, {v: b for v, b in baselines.items() if b and b is not v and b.op == v.op}, [], layer)
    shape, network = named and named.shape_text, net and find_network(net).name
    records = []
    for record in Store(results).read():
        if record.layer and shape and record.problem.shape_text != shape:
            continue
        if network and network not in (
            networks_using(record.layer) if record.layer else record.workload or network
        ):
            continue
        owner = next((k for k in study.kernels if _is_of(k, record.variant, record.path)), None)
        if owner and record.layer:
            records.append(replace(record, variant=owner.name))
        elif not record.path:
            records.append(record)
    # A built-in baseline has been timed on layers that the report is not about.
    names = {variant.name for variant in mine}
    cases = {(record.layer, record.batch) for record in records if record.variant in names}
    return replace(study, records=[r for r in records if not r.layer or (r.layer, r.batch) in cases])


def _is_of(kernel: Variant, name: str, path: str) -> bool:
    """Says whether a record is of this kernel: by its file or, if it is from another machine, its name."""
    if kernel.is_built_in or not path:
        return kernel.is_built_in and not path and name == kernel.name
    return Path(path) == kernel.path or (not Path(path).exists() and name == kernel.name)


def _named_apart(variants: Sequence[Variant]) -> dict[Path, Variant]:
    """Returns the variants by path. Files with the same name get their folders' names too."""
    by_path = {variant.path: variant for variant in variants}
    names = [variant.name for variant in by_path.values()]
    common = os.path.commonpath([path.parent for path in by_path])
    return {
        path: replace(v, name=str(path.parent.relative_to(common) / v.name)) if names.count(v.name) > 1 else v
        for path, v in by_path.items()
    }


def _edits(layers: Iterable[str], edits: Iterable[str]) -> str:
    """Describes the changed #defines of a sum, layer by layer unless all had the same values."""
    by_layer = dict(zip(layers, edits, strict=True))
    if len(set(by_layer.values())) == 1:
        return next(iter(by_layer.values()))
    return ", ".join(f"{edit} on {layer}" for layer, edit in by_layer.items() if edit)


def _unchecked(prediction: Record) -> dict[str, Any]:
    """Returns the row of a kernel that has only been predicted."""
    verdict = {"status": UNCHECKED, "is_right": False, "stale": False, "gpu": EMULATOR}
    names = {"variant": prediction.variant, "layer": prediction.layer, "record": prediction, "trials": []}
    return problem_row(prediction.problem) | names | verdict


def _predicted(row: Row, predictions: Sequence[Record]) -> dict[str, Any]:
    """Returns the prediction for the configuration that was judged or, if none was, the last card's best."""
    record = row["record"]
    found = [r for r in predictions if r.is_about(record.problem)]
    if row["status"] not in ("stale", UNCHECKED):
        found = [r for r in found if r.config == record.config and record.gpu in (r.gpu, EMULATOR)]
    if not found:
        return {}
    best = fastest_on_last_card(found)[0]
    return {
        "predicted_us": best.details["time_us"],
        "predicted_gpu": best.gpu,
        "prediction": best.details,
        "config": str(best.config),
    }


def _order(row: Row) -> tuple[object, ...]:
    return row["batch"], catalogue_order(row["record"].problem), row["gpu"]
