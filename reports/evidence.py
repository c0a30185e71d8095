"""Which records a report speaks of, sorted into layers, transfers, network profiles and trainings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from experiments import recorded as shipped
from experiments.layers import catalogue_order, find_problem
from experiments.networks.backend import CPU
from experiments.networks.catalogue import NETWORKS, find_network
from experiments.networks.workloads import workloads_of
from experiments.stages import STAGES, Profile, profiles, trainings
from experiments.transfers import last_transfers
from tuner import Record, Standings, Store
from tuner.judge import EMULATOR
from tuner.results.freshness import Freshness
from tuner.results.standings import all_standings
from tuner.timing.ceilings import Ceilings
from variants import Problem

LAYER_OPERATIONS = ("conv", "gemm")
LAB_LAYERS = ("conv1", "conv2")
LAB_BATCH = 1000
MOST_FEATURED = 6  # each takes a few seconds to draw and a few pages to read


@dataclass(frozen=True)
class Evidence:
    records: Sequence[Record]
    is_recorded: bool
    layer: Problem | None = None  # the one asked for
    net: str = ""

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
    def transfers(self) -> list[Record]:
        found = [record for record in last_transfers(self.records) if self._is_wanted(record)]
        timed = [record for record in found if record.time_us]
        return sorted(timed, key=lambda record: (catalogue_order(record.problem), record.gpu))

    def counters(self, standings: Standings) -> list[Record]:
        """Those of the very code that each row shows."""
        counted = {
            r.source_hash: r
            for r in self.records
            if r.kind == "counters" and r.gpu == standings.gpu and r.is_about(standings.problem)
        }
        rows = (row.record for row in standings.rows if row.time_us)
        return [counted[record.source_hash] for record in rows if record.source_hash in counted]

    @cached_property
    def profiles(self) -> list[Profile]:
        timed = (r for r in self.records if r.time_us and r.kind in ("stage", "peer"))
        whole = [r for r in self.records if r.kind == "ceilings"] + list(
            filter(self._is_of_wanted_network, timed)
        )
        return sorted(profiles(whole, self.freshness), key=lambda p: _network_order(p.workload))

    @cached_property
    def trainings(self) -> list[Record]:
        found = filter(self._is_of_wanted_network, trainings(self.records))
        return sorted(
            found, key=lambda r: (_network_order(r.workload), (*STAGES, r.variant).index(r.variant))
        )

    @cached_property
    def ceilings(self) -> dict[str, Ceilings]:
        return {r.gpu: Ceilings(**r.details) for r in self.records if r.kind == "ceilings"}

    @cached_property
    def cards(self) -> list[str]:
        """Those that something in the report was timed on."""
        timed = [standings for standings in self.standings if standings.winner]
        sources: tuple[Standings | Record | Profile, ...] = (
            *timed,
            *self.transfers,
            *self.profiles,
            *self.trainings,
        )
        return sorted({source.gpu for source in sources} - {CPU})

    @property
    def has_layers(self) -> bool:
        return bool(self.layer) or not self.net

    @property
    def has_networks(self) -> bool:
        return bool(self.net) or not self.layer

    def setting(self, gpu: str, precision: str) -> str:
        """The words that a title needs after it to tell its card and precision from the others."""
        return f" in {precision}" * (precision != "fp32") + f" on the {gpu}" * (len(self.cards) > 1)

    def family_of(self, problem: Problem) -> str:
        """lab, alexnet, tensor-cores, network (an operation that only a network uses) or other."""
        if problem.operation.name not in LAYER_OPERATIONS:
            return "network"
        if problem.precision.allows_tensor_cores:
            return "tensor-cores"
        if problem.workload in LAB_LAYERS:
            return "lab"
        if problem.workload.startswith("alexnet."):
            return "alexnet"
        is_asked_for = self.layer and self.layer.layer == problem.layer
        return "network" if networks_using(problem.layer) and not is_asked_for else "other"

    def family(self, name: str) -> list[Standings]:
        return [standings for standings in self.standings if self.family_of(standings.problem) == name]

    @cached_property
    def worth_featuring(self) -> list[Standings]:
        """The layer asked for; or else the lab's two, then what the user swept, the latest first."""
        if self.layer:
            asked = [standings for standings in self.standings if standings.problem.layer == self.layer.layer]
            return sorted(asked, key=lambda standings: standings.problem != self.layer)
        if self.net:
            return []
        lab = [s for s in self.family("lab") if s.problem.batch == LAB_BATCH]
        others = [s for s in self.standings if not any(s is one for one in lab) and self._swept_at(s)]
        return lab + sorted(others, key=self._swept_at, reverse=True)

    @property
    def featured(self) -> list[Standings]:
        """Those that get a section of their own."""
        return self.worth_featuring[:MOST_FEATURED]

    def is_own(self, record: Record) -> bool:
        """Whether the user made it. Copies of the recorded results are not theirs."""
        return record.created not in self._shipped_moments

    def _swept_at(self, standings: Standings) -> str:
        """When the user last swept it for its own sake; empty if never."""
        if standings.problem.operation.name not in LAYER_OPERATIONS:
            return ""
        if self._swept_networks & networks_using(standings.problem.layer):
            return ""
        trials = (trial for row in standings.rows for trial in row.every_trial)
        return max((trial.created for trial in trials if self.is_own(trial)), default="")

    @cached_property
    def _shipped_moments(self) -> set[str]:
        return {record.created for record in shipped.recorded()}

    @cached_property
    def _swept_networks(self) -> set[str]:
        """Nobody sweeps a pooling or a ReLU for its own sake."""
        others = (s.problem for s in self.standings if s.problem.operation.name not in LAYER_OPERATIONS)
        return {net for problem in others for net in networks_using(problem.layer)}

    def _is_wanted(self, record: Record) -> bool:
        if record.kind in ("stage", "training") or not record.layer:
            return False
        if self.layer and record.layer == self.layer.layer:
            return True
        if self.net:
            return self.net in networks_using(record.layer)
        return not self.layer

    def _is_of_wanted_network(self, record: Record) -> bool:
        return self.has_networks and self.net in ("", network_of(record.workload))


def gather(results: Path, layer: str = "", net: str = "") -> Evidence:
    """The user's results if a card timed any; else the recorded ones, and what was done without a card."""
    problem = find_problem(layer) if layer else None
    network = find_network(net.removesuffix(".step")).name if net else ""
    own = Store(results).read()
    if any(map(_is_timed_on_a_card, own)):
        return Evidence(own, results.resolve() == shipped.FOLDER.resolve(), problem, network)
    without_card = [record for record in own if record.gpu in (EMULATOR, CPU)]
    return Evidence([*shipped.recorded(), *without_card], True, problem, network)


@cache
def networks_using(layer: str) -> frozenset[str]:
    return frozenset(net for net in NETWORKS if layer in _layers_of(net))


@cache
def _layers_of(net: str) -> frozenset[str]:
    return frozenset(p.layer for workload in workloads_of(NETWORKS[net]) for p in workload.problems())


def network_of(workload: str) -> str:
    return workload.partition(".")[0]


def _network_order(workload: str) -> int:
    return (*NETWORKS, network_of(workload)).index(network_of(workload))


def _is_timed_on_a_card(record: Record) -> bool:
    return record.gpu not in (EMULATOR, CPU) and (bool(record.time_us) or record.kind == "training")
