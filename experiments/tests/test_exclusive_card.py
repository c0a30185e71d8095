"""A faked card in exclusive-process mode. A context is a file named after the process that holds it."""

import os
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from experiments.networks import inference
from experiments.networks.backend import opened
from experiments.networks.catalogue import find_network
from experiments.networks.executors import NumpyExecutor
from experiments.networks.parameters import initial_weights
from experiments.networks.profile import profile_network
from experiments.networks.runner import Runner
from experiments.networks.workloads import workloads_of
from experiments.reproduce import reproduce
from reports.counters import counters_table
from tuner import Record, Status, Store, Verdict, jobs
from tuner.checking.sanitize import sanitize
from tuner.counters import read_counters
from tuner.tests.fake_driver import machine as machine
from tuner.timing.ceilings import Ceilings
from tuner.verdict import Timing
from variants import load_variant

TIMED = Verdict(Status.OK, timing=Timing(1e6, 0, 1))
BINARY = SimpleNamespace(
    resources=None,
    source=SimpleNamespace(launches=[None], host=None, course=None, confined=False, is_function=False),
)
TOOL = """#!/bin/sh
cd "$(dirname "$0")/../contexts" && touch $$ && sleep 0.1
for pid in *; do [ $pid != $$ ] && [ -e /proc/$pid ] && echo "========= ERROR: busy" && exit 1; done
echo '========= ERROR SUMMARY: 0 errors'
echo '"ID","Metric Name","Metric Value"'
for name in $(echo "$*" | sed 's/.*--metrics //; s/ .*//; s/,/ /g'); do
  case $name in dram__bytes_[rw]*|*conflicts*) value=n/a;; *) value=1,000,000;; esac
  echo "\\"0\\",\\"$name\\",\\"$value\\""
done
"""


@pytest.fixture
def backend(request, machine, monkeypatch, tmp_path):
    def make_context(pid):
        holders = {int(path.name) for path in contexts.iterdir() if Path("/proc", path.name).exists()}
        assert holders <= {pid}, "the card is busy"
        (contexts / str(pid)).touch()
        return "a GPU"

    def call(worker, seconds, job, card, *args):
        make_context(worker.call(60, os.getpid))
        return {jobs.on_gpu: Ceilings(*[10**6] * 7), jobs.contest: [TIMED]}.get(job, TIMED)

    (contexts := tmp_path / "contexts").mkdir()
    (tools := tmp_path / "bin").mkdir()
    for name in ("ncu", "compute-sanitizer"):
        (tools / name).write_text(TOOL)
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tools), prepend=os.pathsep)
    machine(getattr(request, "param", "RTX 5090"), exclusive=True)
    monkeypatch.setattr("experiments.networks.backend.open_gpu", lambda card: make_context(os.getpid()))
    monkeypatch.setattr("tuner.judge._call", call)
    monkeypatch.setattr("tuner.judge.Judge.compile", lambda *args, **options: BINARY)
    with opened(Store(tmp_path / "results")) as backend:
        yield backend


def test_sanitizers_take_turns_after_a_check(backend):
    backend.judge.on_gpu(print)
    assert sanitize(backend.judge, None).status is Status.OK


@pytest.mark.parametrize(("backend", "dram_mb"), [("RTX 5090", 2), ("T4", None)], indirect=["backend"])
def test_counters_follow_a_check_and_a_missing_one_is_not_zero(backend, dram_mb):
    """This ncu knows only the RTX 50 series' names for DRAM traffic, and no bank conflicts."""
    backend.judge.on_gpu(print)
    (details,) = read_counters(backend.judge, [BINARY])
    record = Record("counters", "T4", layer="gemm:K=4,N=4", batch=1, shared_bytes=4, details=details)
    (row,) = counters_table([record]).rows
    assert (row["dram_mb"], row["conflict_share"]) == (dram_mb, None)


def test_infer_checks_a_variant_at_every_batch_before_it_opens_the_card(backend, monkeypatch):
    network, pixels = find_network("lenet5"), np.zeros((1, 3, 32, 32), np.uint8)
    images = inference._Images("black", 1, 32, lambda batch: [(pixels, np.zeros(1, np.uint8))])
    monkeypatch.setattr(inference, "_images", lambda *args: images)
    monkeypatch.setattr("experiments.networks.backend.Program", lambda *args: None)
    monkeypatch.setattr(
        "experiments.networks.backend.KernelExecutor",
        lambda _, schedule, __, *rest: NumpyExecutor(schedule, *rest),
    )
    monkeypatch.setattr(Runner, "time_us", lambda *args: 1.0)
    weights = initial_weights(network, np.random.default_rng(0))
    runner = Runner(replace(backend, variants=[load_variant("naive")]), network, weights, "naive")
    assert list(inference.infer(runner, inference.Request()).score_us) == [1, 128]


def test_reproduce_and_profile_open_the_card_after_the_workers(backend, monkeypatch):
    monkeypatch.setattr("experiments.reproduce.peers_for", lambda problem: [])
    monkeypatch.setattr("tuner.sweep.finals.has_baseline", lambda problem: False)
    first = next(reproduce(backend, workloads="alexnet.fc*"))
    assert (first.then.workload, first.now.time_us) == ("alexnet.fc7", 1e6)

    def first_use_of_the_card(*args):
        raise StopIteration(backend.gpu)

    monkeypatch.setattr("experiments.networks.profile._cpu_entry", lambda workload: None)
    monkeypatch.setattr("experiments.networks.profile._gpu_entry", first_use_of_the_card)
    with pytest.raises(StopIteration, match="a GPU"):
        profile_network(backend, workloads_of(find_network("lenet5"), 1, "fp32")[0])
