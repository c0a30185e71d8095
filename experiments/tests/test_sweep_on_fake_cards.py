"""The GPU side of a sweep, with real compiles and locks, and made-up times in place of the cards."""

import fcntl
import os
import sys
import tempfile
import threading
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from experiments import bench, tune
from experiments.peers import TorchPeer
from experiments.reproduce import reproduce
from experiments.tuning import Result
from kernellab.api.layer_data import of_sweeps
from kernellab.cli.printers import print_result
from tuner import Judge, Plan, Status, Store, Verdict, jobs
from tuner.compile import nvrtc
from tuner.devices.cuda.card import Card
from tuner.tests.gallery import LAYER, edited
from tuner.timing.ceilings import Ceilings
from tuner.verdict import Rejected, Timing
from variants import Problem, UserError, load_variant, render
from variants.cards import HOPPER

pytestmark = pytest.mark.skipif(not nvrtc.version(), reason="NVRTC is not installed")

PROBLEM = Problem.parse(LAYER, 2)
CEILINGS = Ceilings(1e6, 1e6, 1e3, 1e6, 1e6, 1, 1)  # so that PROBLEM's memory floor is 13 µs


class FakeCards:
    """Answers what a judge asks of its workers. A kernel's outcome goes by the side of its block."""

    def __init__(self):
        self.cards = [Card(index, "Fake", f"fake{index}", "1.0", HOPPER, 1, 0, 2**30) for index in (0, 1)]
        self.outcomes = {8: 80.0, 16: 40.0, 32: 60.0}
        self.in_a_final = {}
        self.measured = []
        self.finals = 0
        self.metered = []
        self.peers_crash = False
        self.slowdown = 1.0
        self.timing_worker = self.worker_pid = None
        self.on_measure = lambda card: None

    def __call__(self, worker, seconds, job, card, *args):
        if job is jobs.measure:
            self.measured.append((card.index, args[0].source.launches[0].block[0]))
            self.on_measure(card)
            return self.verdict(args[0])
        if job is jobs.contest:
            self.finals += 1
            self.metered.append(args[3])
            if args[2] and self.peers_crash:
                raise Rejected(Status.CRASH, "Made up.")
            self.outcomes |= self.in_a_final
            return list(map(self.verdict, args[1]))
        if job is jobs.launch_slowdown:
            self.timing_worker = worker
            self.worker_pid = worker.call(60, os.getpid)
            return self.slowdown
        return CEILINGS if job is jobs.on_gpu else Verdict(Status.OK)

    def verdict(self, binary):
        outcome = self.outcomes[binary.source.launches[0].block[0]]
        if isinstance(outcome, Status):
            raise Rejected(outcome, "Made up.")
        return Verdict(Status.OK, timing=Timing(outcome, 0.1, 9))


@pytest.fixture
def fake(monkeypatch, tmp_path):
    fake = FakeCards()
    monkeypatch.setattr("tuner.judge.cards", lambda: fake.cards)
    monkeypatch.setattr("tuner.judge._call", fake)
    monkeypatch.setattr("tuner.sweep.finals.has_baseline", lambda problem: False)
    monkeypatch.setattr("experiments.tuning.peers_for", lambda problem: [])
    monkeypatch.setattr("experiments.tuning.applicable_variants", lambda problem, arch: [])
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))  # where the cards' locks are
    return fake


@pytest.fixture
def sweep(tmp_path):
    def run(edits=(), **options):
        with Judge(**options) as judge:
            variant = load_variant(edited(tmp_path, edits)[0])
            return tune(judge, Store(tmp_path / "results"), PROBLEM, [variant], Plan(trials=9)).standings

    return run


def test_second_sweep_measures_nothing_and_bench_only_the_winner(fake, sweep, tmp_path):
    first = sweep()
    assert (first.winner.record.config, first.winner.record.kind) == ({"TILE": 16}, "final")
    assert sweep().winner.record == first.winner.record
    assert (len(fake.measured), fake.finals) == (3, 1)
    with Judge() as judge:
        again = bench(judge, Store(tmp_path / "results"), PROBLEM, [load_variant(tmp_path / "plain.cu")])
    assert again.standings.winner.record.run != first.winner.record.run
    assert (len(fake.measured), fake.finals) == (3, 2)


def test_a_sweep_meters_its_fastest_finalists_and_reproduce_only_times(fake, sweep, tmp_path, monkeypatch):
    sweep()
    monkeypatch.setattr("experiments.reproduce.recorded", Store(tmp_path / "results").read)
    monkeypatch.setattr("experiments.reproduce.peers_for", lambda problem: [])
    fake.outcomes[16] *= 1.2
    with Judge() as judge:
        (row,) = reproduce(SimpleNamespace(card=judge.card, judge=judge, store=Store(tmp_path / "again")))
    assert (row.change, row.agrees) == (pytest.approx(0.2), False)
    assert fake.metered == [3, 0]


def test_new_value_is_all_that_is_measured_and_an_edit_starts_afresh(fake, sweep):
    fake.outcomes[4] = 20.0
    sweep()
    assert sweep([("[8, 16, 32]", "[4, 8, 16, 32]")]).winner.time_us == 20
    assert [side for _, side in fake.measured[3:]] == [4]
    sweep([("sum = 0;", "sum = 1e-30f;")])
    assert sorted(side for _, side in fake.measured[4:]) == [8, 16, 32]


def test_a_sweep_with_many_cores_compiles_ahead(fake, sweep, monkeypatch):
    monkeypatch.setattr("tuner.search.lookahead.LEAST_PENDING", 1)
    assert sweep().winner.time_us == 40
    assert sorted(side for _, side in fake.measured) == [8, 16, 32]


def test_identical_binaries_are_timed_once(fake, sweep):
    standings = sweep([("[8, 16, 32]", "[8]\nUNUSED = [1, 2, 3]")])
    assert [trial.time_us for trial in standings.winner.trials] == [80, 80, 80]
    assert len(fake.measured) == 1


def test_time_below_the_memory_floor_is_wrong(fake, sweep):
    fake.outcomes[8] = 5.0
    row = sweep().winner
    (cheat,) = [trial for trial in row.trials if trial.config["TILE"] == 8]
    assert (cheat.status, cheat.time_us, row.time_us) == (Status.WRONG, None, 40)
    assert "must be skipping work" in cheat.message


def test_time_out_is_tried_again_only_with_more_time(fake, sweep):
    fake.outcomes[16] = Status.TIMEOUT
    assert sweep(timeout=50).winner.time_us == 60
    fake.outcomes[16] = 40.0
    assert sweep(timeout=50).winner.time_us == 60
    assert sweep(timeout=100).winner.time_us == 40
    assert Counter(side for _, side in fake.measured) == {8: 1, 16: 2, 32: 1}


def test_kernel_that_fails_only_in_the_final_loses_its_place(fake, sweep):
    fake.in_a_final = {16: Status.WRONG}
    assert sweep().winner.time_us == 60


def test_two_cards_work_at_once_each_under_its_own_lock(fake, sweep, tmp_path):
    both = threading.Barrier(2, timeout=60)
    fake.on_measure = lambda card: (both.wait(), assert_reserved(tmp_path, card))
    sweep([("[8, 16, 32]", "[8, 16]")], gpus=[0, 1])
    assert sorted(index for index, _ in fake.measured) == [0, 1]


def assert_reserved(folder: Path, card):
    """Another process would have to wait."""
    descriptor = os.open(folder / f"kernellab-gpu-{card.uuid}.lock", os.O_RDONLY)
    with pytest.raises(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.close(descriptor)


def test_cards_that_cannot_be_used(fake):
    fake.cards[1] = replace(fake.cards[1], name="Other")
    with pytest.raises(UserError, match="Fake and Other cannot be mixed"):
        Judge(gpus=[0, 1])


def test_batch_too_large_for_the_card(fake, tmp_path):
    with Judge() as judge, pytest.raises(UserError, match=r"too large for .* Fake.* smaller --batch"):
        tune(judge, Store(tmp_path), PROBLEM.at_batch(10**6))


@pytest.mark.parametrize(("slowdown", "is_kept"), [(1.05, True), (1.6, False)])
def test_a_worker_whose_launches_a_peer_has_slowed_is_replaced(fake, slowdown, is_kept):
    fake.slowdown = slowdown
    with Judge() as judge:
        judge.contest([render(load_variant("naive"), PROBLEM)], [TorchPeer("cuDNN")])
        assert (fake.timing_worker.call(60, os.getpid) == fake.worker_pid) == is_kept


def test_a_peer_that_takes_the_worker_down_is_dropped_with_a_note(fake, sweep, monkeypatch, capsys):
    fake.peers_crash = True
    monkeypatch.setattr("experiments.tuning.peers_for", lambda problem: [TorchPeer("cuDNN")])
    standings = sweep()
    assert (standings.winner.record.kind, standings.winner.time_us) == ("final", 40)
    assert standings.peer_beside(standings.winner) is None
    print_result("sweep", of_sweeps([Result(standings)], "results"), sys.stdout)
    assert "cuDNN was dropped" in capsys.readouterr().out
