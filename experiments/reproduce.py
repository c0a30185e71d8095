"""`reproduce`: every recorded headline row, measured again on this GPU."""

from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch

from experiments.layers import catalogue_order
from experiments.networks.backend import Backend
from experiments.networks.catalogue import find_network
from experiments.networks.profile import measured_or_recorded_profiles
from experiments.networks.workloads import workloads_of
from experiments.peers import peers_for
from experiments.recorded import recorded
from experiments.stages import profiles
from experiments.tuning import tune
from tuner import Record, Standings, Status
from tuner.devices.cuda.card import obstacle
from tuner.results.freshness import Freshness
from tuner.results.standings import all_standings
from tuner.sweep.finals import run_final
from tuner.sweep.recorder import Recorder
from variants import UserError, render
from variants.errors import suggestion

AGREEMENT = 0.05
LAUNCH_VARIATION_US = 0.6


@dataclass(frozen=True)
class Comparison:
    then: Record
    now: Record | None = None
    peer_then: Record | None = None
    peer_now: Record | None = None
    obstacle: str = ""  # why there is no new time

    @property
    def launches(self) -> int:
        """Returns how many kernels the recorded row launches."""
        then = self.then
        if then.kind == "stage":
            return max(1, len(then.details["parts"]))
        variant = Freshness().variant_of(then)
        return len(render(variant, then.problem, variant.in_order(then.config)).launches) if variant else 1

    @property
    def change(self) -> float | None:
        return _change(self.then, self.now)

    @property
    def agrees(self) -> bool:
        return self.change is not None and abs(self.change) <= AGREEMENT

    @property
    def explanation(self) -> str:
        """Returns the likeliest cause of a disagreement that the records show."""
        then, now, change = self.then, self.now, self.change
        if self.agrees or now is None or change is None:
            return self.obstacle
        peer_change = _change(self.peer_then, self.peer_now)
        difference_us = abs(change) * (then.time_us or 0)
        each_us = difference_us / self.launches
        peer_moved_too = abs((peer_change or 0) - change) < abs(change) / 2
        causes = {
            "another card model": now.gpu != then.gpu,
            "another kernel won": (now.variant, now.config) != (then.variant, then.config),
            "within the two spreads": difference_us <= (then.spread_us or 0) + (now.spread_us or 0),
            f"{each_us:.2f} µs a launch, which varies between processes": each_us < LAUNCH_VARIATION_US,
            f"the peer moved by {peer_change or 0:+.0%} too": peer_moved_too,
            "another driver or compiler": (now.driver, now.compiler) != (then.driver, then.compiler),
        }
        return next((cause for cause, holds in causes.items() if holds), "no cause shows in the records")


def _change(then: Record | None, now: Record | None) -> float | None:
    return now.time_us / then.time_us - 1 if then and now and then.time_us and now.time_us else None


def reproduce(backend: Backend, retune: bool = False, workloads: str = "*") -> Iterator[Comparison]:
    """Measures the layers and then the networks, so that with `retune` the networks use the new winners."""
    records = [record for record in recorded() if record.workload and fnmatch(record.workload, workloads)]
    if not records:
        known = dict.fromkeys(record.workload for record in recorded("final") if ":" not in record.workload)
        raise UserError(f"No recorded workload matches {workloads!r}. {suggestion(workloads, known)}")
    if not backend.card or not backend.judge:
        raise UserError(f"{obstacle() or 'This needs a GPU.'} `report` shows the recorded times without one.")
    recorder = Recorder(backend.judge, backend.store)
    assert recorder.ceilings  # for the floor
    for standings in sorted(all_standings(records, Freshness()), key=lambda s: catalogue_order(s.problem)):
        if winner := standings.winner:
            try:
                now, peer = _tuned(recorder, standings) if retune else _timed_again(recorder, standings)
                yield Comparison(winner.record, now, standings.peer_beside(winner), peer, now.message)
            except UserError as error:
                yield Comparison(winner.record, obstacle=str(error))
    for then in profiles(records, Freshness()):
        network = find_network(then.workload.removesuffix(".step"))
        (new,) = measured_or_recorded_profiles(backend, workloads_of(network, then.batch, then.precision))
        yield Comparison(then.best.record, new.best.record, then.peer, new.peer)


def _timed_again(recorder: Recorder, standings: Standings) -> tuple[Record, Record | None]:
    winner, problem = standings.winner, standings.problem
    assert winner and winner.variant
    recorder.judge.admit(problem)
    alone = {winner.variant: [winner.variant.in_order(winner.record.config)]}
    run_final(recorder, problem, alone, peers_for(problem), again=True, baseline=False, energy=False)
    own = [record for record in recorder.store.read() if record.is_about(problem)]
    now = next(record for record in reversed(own) if record.kind == "final")
    peers = [
        record
        for record in own
        if record.kind == "peer" and record.run == now.run and record.status is Status.OK
    ]
    return now, min(peers, key=lambda peer: peer.time_us or 0, default=None)


def _tuned(recorder: Recorder, then: Standings) -> tuple[Record, Record | None]:
    standings = tune(recorder.judge, recorder.store, then.problem).standings
    if not standings.winner:
        raise UserError("No variant was right on this card.")
    return standings.winner.record, standings.peer_beside(standings.winner)
