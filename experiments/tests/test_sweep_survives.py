"""Sweeps on the emulator meet bad kernels, signals and each other."""

import json
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from experiments import tune
from tuner import Judge, Plan, Store
from tuner.tests.gallery import LAYER, edited
from variants import Problem, UserError, load_variant

ROOT = Path(__file__).parents[2]
PROBLEM = Problem.parse(LAYER, 1)
SIX_VALUES = ("[8, 16, 32]", "[4, 5, 6, 7, 8, 9]")


@pytest.fixture
def start(tmp_path):
    """Starts `sweep` on plain.cu. Its processes, and theirs, are those that work in `tmp_path`."""
    started = []

    def start_sweep(*options):
        command = [sys.executable, "-m", "invoke", "--search-root", ROOT, "sweep", "--layer", LAYER, "--json"]
        command += ["--variant", "plain.cu", "--device", "emulator", "--sampler", "exhaustive", *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        # A shell's background job ignores SIGINT, and its children would inherit that.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        started.append(subprocess.Popen(command, cwd=tmp_path, **pipes))
        signal.signal(signal.SIGINT, before)
        return started[-1]

    yield start_sweep
    for process in started:
        process.kill()
        process.communicate()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def processes_in(folder):
    def works_there(process):
        with suppress(OSError):  # it has ended, or is not ours
            return (process / "cwd").readlink() == folder

    return list(filter(works_there, Path("/proc").glob("[0-9]*")))


def tiles_tried(folder):
    return Counter(record.config["TILE"] for record in Store(folder).read(["trial"]))


def test_bad_configurations_are_recorded_and_passed(emulator, tmp_path, monkeypatch):
    monkeypatch.setattr("tuner.judge.RUN_SECONDS", 2)
    faults = """
  static_assert(TILE != 4, "made up");
  if (TILE == 5) y[-1] = 0;
  for (volatile int i = 0; TILE == 6; i = i + 0) {}
  float sum = TILE == 7;"""
    path, _ = edited(tmp_path, [("[8, 16, 32]", "[4, 5, 6, 7, 64, 8]"), ("  float sum = 0;", faults)])
    store = Store(tmp_path / "results")
    result = tune(emulator, store, PROBLEM, [load_variant(path)])
    statuses = {record.config["TILE"]: record.status for record in store.read()}
    assert statuses == {4: "compile-error", 5: "crash", 6: "timeout", 7: "wrong", 64: "invalid", 8: "ok"}
    assert result.standings.row("plain").record.config == {"TILE": 8}
    assert not any(record.time_us for record in store.read())


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_stopped_sweep_leaves_no_process_and_resumes(start, emulator, tmp_path, monkeypatch, stop):
    # The last configuration never ends, so the sweep cannot finish first.
    hang = "  for (volatile int i = 0; TILE == 9; i = 0) {}\n  float sum = 0;"
    path, _ = edited(tmp_path, [SIX_VALUES, ("  float sum = 0;", hang)])
    sweep = start("--timeout", "600")
    wait_until(lambda: len(tiles_tried(tmp_path / "results")) >= 4)
    assert len(processes_in(tmp_path)) > 1
    sweep.send_signal(stop)
    _, progress = sweep.communicate(timeout=120)
    assert "Traceback" not in progress
    assert sweep.returncode == (130 if stop == signal.SIGINT else -stop)
    wait_until(lambda: not processes_in(tmp_path))

    monkeypatch.setattr("tuner.judge.RUN_SECONDS", 2)
    tune(emulator, Store(tmp_path / "results"), PROBLEM, [load_variant(path)])
    assert tiles_tried(tmp_path / "results") == dict.fromkeys(range(4, 10), 1)
    failed = [record for record in Store(tmp_path / "results").read() if record.status != "ok"]
    assert [(record.config["TILE"], record.status) for record in failed] == [(9, "timeout")]


def test_two_sweeps_in_one_folder_repeat_nothing(start, tmp_path):
    edited(tmp_path, [SIX_VALUES])
    for sweep in [start(), start()]:
        assert json.loads(sweep.communicate(timeout=120)[0])["ok"]
    assert tiles_tried(tmp_path / "results") == dict.fromkeys(range(4, 10), 1)


def test_two_sweeps_share_a_journal_and_each_ends_with_every_trial(start, tmp_path):
    edited(tmp_path, [SIX_VALUES])
    for sweep in [start("--storage", "study.log", "--results", f"results/{name}") for name in "ab"]:
        assert json.loads(sweep.communicate(timeout=120)[0])["ok"]
    # The folders together hold each trial once only if both have the very same records.
    for folder in ("results/a", "results/b", "results"):
        assert tiles_tried(tmp_path / folder) == dict.fromkeys(range(4, 10), 1)


def test_password_reaches_no_record(emulator, tmp_path, monkeypatch):
    from optuna.storages import InMemoryStorage

    monkeypatch.setattr("tuner.search.storage._open_database", lambda address: InMemoryStorage())
    plan = Plan(trials=1, storage="postgresql://me:hunter2@localhost/lab")
    tune(emulator, Store(tmp_path / "results"), PROBLEM, [load_variant(edited(tmp_path)[0])], plan)
    (written,) = (tmp_path / "results").glob("*.jsonl")
    assert "hunter2" not in written.read_text()


def test_cache_that_cannot_be_written_is_not_the_kernels_fault(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KERNELLAB_CACHE", str(tmp_path / "file"))
    store = Store(tmp_path / "results")
    with Judge("emulator") as judge, pytest.raises(UserError, match="Cannot use the cache"):
        tune(judge, store, PROBLEM, [load_variant(edited(tmp_path)[0])])
    assert store.read() == []


def test_space_of_a_trillion(emulator, tmp_path):
    params = "".join(f"\nP{index} = {list(range(10))}" for index in range(12))
    path, _ = edited(tmp_path, [("[8, 16, 32]", "[8]" + params), ('"not BIAS"', '"P0 + P11 > 9"')])
    result = tune(emulator, Store(tmp_path / "results"), PROBLEM, [load_variant(path)], Plan(trials=3))
    assert [t.config["P0"] + t.config["P11"] > 9 for t in result.standings.row("plain").trials] == [True] * 3
