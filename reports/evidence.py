"""Which records a report covers, sorted into layers, transfers, network profiles and trainings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import pandas as pd

from experiments import recorded as shipped
from experiments.layers import CATALOGUE, catalogue_order, find_problem
from experiments.models import latest_models
from experiments.networks.backend import CPU
from experiments.networks.catalogue import NETWORKS, find_network
from experiments.networks.workloads import workloads_of
from experiments.stages import STAGES, Profile, profiles, trainings
from experiments.transfers import last_transfers
from reports.frames import Row, frame_of
from reports.tables import layer_row, problem_row
from reports.wording import arithmetic
from tuner import Record, Standings, Store
from tuner.judge import EMULATOR
from tuner.results.freshness import Freshness
from tuner.results.standings import all_standings
from tuner.timing.ceilings import Ceilings
from variants import Problem, Variant

LAB_LAYERS = ("conv1", "conv2")
LAB_BATCH = 1000
MOST_FEATURED = 6  # each takes a few seconds to draw and a few pages to read


@dataclass(frozen=True)
class Evidence:
    records: Sequence[Record]
    is_recorded: bool
    layer: Problem | None = None  # the one asked for
    net: str = ""
    is_brief: bool = False  # then nothing is said of what has not been measured

    @cached_property
    def freshness(self) -> Freshness:
        return Freshness()

    @cached_property
    def standings(self) -> list[Standings]:
        kernels = [record for record in self.records if record.kind == "ceilings" or self._is_wanted(record)]
        return sorted(
            all_standings(kernels, self.freshness), key=lambda s: (catalogue_order(s.problem), s.gpu)
        )

    @cached_property
    def layers(self) -> pd.DataFrame:
        """A row for each problem and card, with its winner."""
        rows = ({**layer_row(s), "family": self.family_of(s.problem), "standings": s} for s in self.standings)
        return frame_of(rows, "family", "standings")

    @cached_property
    def transfers(self) -> pd.DataFrame:
        """A row for each problem, card and kind of memory, with the time of each phase."""
        timed = [r for r in last_transfers(self.records) if r.time_us and self._is_wanted(r)]
        rows = (
            {**r.to_json(), **r.details, **problem_row(r.problem), "family": self.family_of(r.problem)}
            | {"stale": not self.freshness.is_fresh(r), "record": r}
            for r in sorted(timed, key=lambda record: (catalogue_order(record.problem), record.gpu))
        )
        return frame_of(rows, "family", "memory", "record")

    def counters(self, standings: Standings) -> list[Record]:
        """Returns the counters that were read for the code that each timed row shows."""
        counted = {
            r.source_hash: r
            for r in self.records
            if r.kind == "counters" and r.gpu == standings.gpu and r.is_about(standings.problem)
        }
        rows = (row.record for row in standings.rows if row.time_us)
        return [counted[record.source_hash] for record in rows if record.source_hash in counted]

    def predictions(self, standings: Standings) -> list[Record]:
        """Returns the predictions for the code that each timed row shows."""
        on_card = (r for r in self.records if r.kind == "prediction" and r.gpu == standings.gpu)
        stored = (r for r in on_card if r.is_about(standings.problem) and self.freshness.is_fresh(r))
        # One that never saw its kernel's time comes before the others.
        known = {(r.variant, r.config): r for r in sorted(stored, key=lambda r: "left_out" in r.details)}
        timed = ((row.record.variant, row.record.config) for row in standings.rows if row.time_us)
        return [known[key] for key in timed if key in known]

    @cached_property
    def profiles(self) -> list[Profile]:
        timed = (r for r in self.records if r.time_us and r.kind in ("stage", "peer"))
        ceilings = [record for record in self.records if record.kind == "ceilings"]
        whole = [*ceilings, *filter(self._is_of_wanted_network, timed)]
        return sorted(profiles(whole, self.freshness), key=lambda p: _network_order(p.workload))

    @cached_property
    def trainings(self) -> list[Record]:
        found = filter(self._is_of_wanted_network, trainings(self.records))
        return sorted(
            found, key=lambda r: (_network_order(r.workload), (*STAGES, r.variant).index(r.variant))
        )

    @cached_property
    def inferences(self) -> list[Record]:
        """The last fresh inference of each network, precision, device and set of variants."""
        runs = (r for r in self.records if r.kind == "inference" and self._is_of_wanted_network(r))
        fresh = (record for record in runs if self.freshness.is_fresh(record))
        return list({(r.workload, r.precision, r.gpu, variants_in(r)): r for r in fresh}.values())

    @cached_property
    def models(self) -> list[Record]:
        return [r for r in latest_models(self.records) if r.time_us and self.has_layers and self.has_networks]

    @cached_property
    def ceilings(self) -> dict[str, Ceilings]:
        return {r.gpu: Ceilings(**r.details) for r in self.records if r.kind == "ceilings"}

    @cached_property
    def cards(self) -> list[str]:
        """The cards that something in the report was timed on."""
        timed = [standings for standings in self.standings if standings.winner]
        cards = {each.gpu for found in (timed, self.profiles, self.trainings, self.models) for each in found}
        return sorted(cards.union(self.transfers["gpu"]) - {CPU})

    @property
    def has_layers(self) -> bool:
        return bool(self.layer) or not self.net

    @property
    def has_networks(self) -> bool:
        return bool(self.net) or not self.layer

    def software(self, gpu: str) -> str:
        """Names the drivers, compilers and libraries that the card's records were made with."""
        records = [record for record in self.records if record.gpu == gpu]
        drivers = sorted({f"driver {record.driver}" for record in records if record.driver})
        compilers = sorted({r.compiler for r in records if r.compiler and r.kind != "baseline"})
        # A peer describes itself as in "PyTorch 2.11, cuDNN 91900, TF32 off".
        pieces = {p.strip() for r in records if r.kind == "peer" and r.time_us for p in r.message.split(",")}
        versions = (piece for piece in pieces if piece.partition(" ")[2][:1].isdigit())
        return ", ".join([*drivers, *compilers, *sorted(versions, reverse=True)])

    def setting(self, row: Row) -> str:
        """Returns the words that a title needs to tell the row's card, precision and dtype from others."""
        card = f" on the {row['gpu']}" if len(self.cards) > 1 else ""
        return card if row["precision"] == "fp32" else f" in {arithmetic(row)}{card}"

    def family_of(self, problem: Problem) -> str:
        """Returns lab, alexnet, backward, tensor-cores, other, or network if only a network uses it."""
        if _is_auxiliary(problem):
            return "network"
        is_backward = problem.operation.name.startswith(("conv_grad", "conv_transpose"))
        if is_backward and problem.workload != problem.layer:
            return "backward"
        if problem.precision.allows_tensor_cores:
            return "tensor-cores"
        if problem.workload in LAB_LAYERS:
            return "lab"
        if problem.workload.startswith("alexnet."):
            return "alexnet"
        return "network" if networks_using(problem.layer) and not self._is_asked_for(problem) else "other"

    def family(self, name: str) -> pd.DataFrame:
        return self.layers[self.layers["family"] == name]

    @cached_property
    def swept(self) -> list[Standings]:
        """The layer asked for; or else the lab's two, then what the user swept, the latest first."""
        if self.layer:
            asked = [standings for standings in self.standings if self._is_asked_for(standings.problem)]
            return sorted(asked, key=lambda standings: standings.problem != self.layer)
        if self.net:
            return []
        lab = [s for s in self.family("lab")["standings"] if s.problem.batch == LAB_BATCH]
        others = [s for s in self.standings if not any(s is one for one in lab) and self._swept_at(s)]
        return lab + sorted(others, key=self._swept_at, reverse=True)

    @property
    def featured(self) -> list[Standings]:
        """The layers that get a section of their own."""
        return self.swept[:MOST_FEATURED]

    @cached_property
    def own_kernels(self) -> list[Variant]:
        """The user's own variants that still exist, the most recently judged first."""
        judged = (r for r in reversed(self.records) if r.path and self._is_wanted(r) and self.is_own(r))
        latest = {record.path: record for record in judged}.values()
        return list(dict.fromkeys(filter(None, map(self.freshness.variant_of, latest))))[:MOST_FEATURED]

    def is_own(self, record: Record) -> bool:
        """Says whether the user made the record. Copies of the recorded results are not theirs."""
        return record.created not in self._shipped_moments

    def _swept_at(self, standings: Standings) -> str:
        """Returns when the user last swept this layer by itself, or "" if they never did."""
        if self._swept_networks & networks_using(standings.problem.layer):
            return ""
        trials = (trial for row in standings.rows for trial in row.every_trial)
        return max((trial.created for trial in trials if self.is_own(trial)), default="")

    @cached_property
    def _shipped_moments(self) -> set[str]:
        layers = sorted({record.layer for record in self.records if record.kind == "trial"})
        return {record.created for record in shipped.recorded_on(*layers)}

    @cached_property
    def _swept_networks(self) -> set[str]:
        """A sweep of a pooling or a ReLU shows that its whole network was swept."""
        others = (s.problem for s in self.standings if _is_auxiliary(s.problem))
        return {net for problem in others for net in networks_using(problem.layer)}

    def _is_wanted(self, record: Record) -> bool:
        if record.kind in ("stage", "training") or not record.layer:
            return False
        if self.layer and self._is_asked_for(record.problem):
            return True
        if self.net:
            return self.net in networks_using(record.layer)
        return not self.layer

    def _is_asked_for(self, problem: Problem) -> bool:
        """Says whether it is the layer that was asked for, in any dtype and layout."""
        return self.layer is not None and self.layer.shape_text == problem.shape_text

    def _is_of_wanted_network(self, record: Record) -> bool:
        return self.has_networks and self.net in ("", network_of(record.workload))


def gather(results: Path, layer: str = "", net: str = "", everything: bool = False) -> Evidence:
    """Returns the user's results. Where no card has timed any, the same layers' recorded times stand in."""
    problem = find_problem(layer) if layer else None
    network = find_network(net.removesuffix(".step")).name if net else ""
    own, is_brief = Store(results).read(), not (everything or layer or net)
    if results.resolve() == shipped.FOLDER.resolve():
        return Evidence(own, True, problem, network)
    if any(map(_is_timed_on_a_card, own)):
        beside = [replace(r, gpu=f"{r.gpu} (recorded)") for r in shipped.recorded() if everything]
        return Evidence([*beside, *own], False, problem, network, is_brief)
    recorded = _recorded_beside(own) if is_brief else shipped.recorded()
    return Evidence([*recorded, *own], True, problem, network, is_brief)


def _recorded_beside(own: Sequence[Record]) -> list[Record]:
    """Returns the shipped records of what the user has worked on, or else of the labs' layers."""
    subjects = {(r.layer, r.batch, r.precision) for r in own if r.layer}
    trained = {record.workload for record in own if record.kind == "training"}
    if not subjects and not trained:
        subjects = {(find_problem(name).layer, LAB_BATCH, "fp32") for name in LAB_LAYERS}
    return [
        record
        for record in shipped.recorded_on(*sorted({layer for layer, _, _ in subjects}))
        if record.kind == "ceilings"
        or (record.kind != "transfer" and (record.layer, record.batch, record.precision) in subjects)
        or (record.kind == "training" and record.workload in trained)
    ]


@cache
def networks_using(layer: str) -> frozenset[str]:
    return frozenset(net for net in NETWORKS if layer in _layers_of(net))


@cache
def _layers_of(net: str) -> frozenset[str]:
    return frozenset(p.layer for workload in workloads_of(NETWORKS[net]) for p in workload.problems())


def variants_in(inference: Record) -> str:
    return ", ".join(dict.fromkeys(kernel["variant"] for kernel in inference.details["kernels"]))


def network_of(workload: str) -> str:
    return workload.partition(".")[0]


def _is_auxiliary(problem: Problem) -> bool:
    """Says whether it is a part of a network, and of an operation that the catalogue has no layer of."""
    is_catalogued = any(layer.shape.startswith(f"{problem.operation.name}:") for layer in CATALOGUE)
    return not is_catalogued and problem.workload == problem.layer and bool(networks_using(problem.layer))


def _network_order(workload: str) -> int:
    return (*NETWORKS, network_of(workload)).index(network_of(workload))


def _is_timed_on_a_card(record: Record) -> bool:
    return record.gpu not in (EMULATOR, CPU) and (bool(record.time_us) or record.kind == "training")
