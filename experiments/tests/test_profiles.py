"""Host-to-host profiles, counters, peers and `reproduce`. None of these tests asserts a time."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from experiments import bench, find_problem, profile_transfers
from experiments.counters import profile_counters
from experiments.networks.backend import opened
from experiments.networks.catalogue import LENET5, SIMPLE_CNN
from experiments.networks.profile import measured_or_recorded_profiles
from experiments.networks.workloads import workloads_of
from experiments.peers import has_torch
from experiments.reproduce import Comparison
from experiments.transfers import EXPLICIT, MANAGED, memory_modes, refuse_large_managed
from tuner import Record, Store, counters
from variants import UserError, load_variant


def test_managed_memory_is_only_used_when_asked_for():
    assert memory_modes("") == EXPLICIT
    assert memory_modes("Pinned, streams") == ["pinned", "streams"]
    assert memory_modes("managed") == [*EXPLICIT, *MANAGED]
    with pytest.raises(UserError, match="Did you mean pinned"):
        memory_modes("pined")


def test_managed_memory_may_take_half_of_what_is_free():
    problem = find_problem("conv1")
    needed = 4 * (1000 * 86 * 86 + 1000 * 4 * 80 * 80 + 196 + 4)
    refuse_large_managed(problem, 2 * needed)
    with pytest.raises(UserError, match="over half"):
        refuse_large_managed(problem, 2 * needed - 1)


@pytest.mark.parametrize(("marker", "expected"), [("gpu", ["modes0"]), ("managed", ["modes1"])])
def test_only_its_own_marker_selects_the_managed_test(marker, expected):
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-m", marker, __file__]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert [mode for mode in ("modes0", "modes1") if f"[{mode}]" in listed] == expected


@pytest.mark.gpu
@pytest.mark.parametrize("modes", [EXPLICIT, pytest.param(MANAGED, marks=pytest.mark.managed)])
def test_each_kind_of_memory_brings_the_right_result_home(gpu, tmp_path, modes):
    for batch in (211, 3):  # a prime, so that the chunks do not divide it; and too few for chunks
        records = profile_transfers(gpu, Store(tmp_path), find_problem("conv1", batch), modes)
        assert [record.details["memory"] for record in records] == list(modes)
        assert all(0 < record.rel_error < 1e-5 for record in records)


@pytest.mark.gpu
@pytest.mark.skipif(not has_torch(), reason="PyTorch is not installed")
@pytest.mark.parametrize(
    "layer", ["conv:C=3,H=19,W=23,M=5,K=3,STRIDE=2,PAD=1,BIAS=1,RELU=1", "gemm:K=70,N=33,BIAS=1"]
)
def test_the_peer_computes_the_same_layer_in_the_same_run(gpu, tmp_path, layer):
    problem = find_problem(layer, 5)
    standings = bench(
        gpu, Store(tmp_path), problem, [load_variant("naive", problem.operation.name)]
    ).standings
    assert standings.peer_beside(standings.winner).rel_error < 1e-5  # so TF32 was off


def test_without_a_gpu_profiles_are_the_recorded_ones(invoke, tmp_path):
    answer = json.loads(invoke("profile", "--layer", "conv1", "--counters", "--json").stdout)
    assert answer["recorded"]
    assert [row["memory"] for row in answer["results"]] == list(EXPLICIT)
    assert {"naive", "specialized"} <= {row["variant"] for row in answer["counters"]}
    with opened(Store(tmp_path), "cpu") as backend:
        found = measured_or_recorded_profiles(backend, [*workloads_of(LENET5), *workloads_of(SIMPLE_CNN)])
        assert [(profile.workload, profile.batch) for profile in found] == [
            ("lenet5", 1),
            ("lenet5", 128),
            ("simple-cnn.step", 1),
        ]
        assert not any(stage.stale for profile in found for stage in profile.stages)
        with pytest.raises(UserError, match="no recording"):
            measured_or_recorded_profiles(backend, workloads_of(LENET5, batch=7))


def ncu_output(*launches):
    rows = [
        f'"{index}","{name}","{value}"'
        for index, metrics in enumerate(launches)
        for name, value in metrics.items()
    ]
    return "\n".join(["==PROF== Connected", '"ID","Metric Name","Metric Value"', *rows])


def test_counters_add_traffic_over_launches_and_take_shares_from_the_longest():
    stall, fma, read = (
        counters.STALL_METRIC.format,
        counters.SHARES["fma_share"],
        counters.TOTALS["dram_read_bytes"],
    )
    short = {counters.DURATION: "2,000", read: "1,000,000", fma: 5}
    long = {
        counters.DURATION: "9,000",
        read: 500,
        fma: 80,
        stall("barrier"): 1,
        stall("wait"): 3,
        stall("lg_throttle"): "n/a",
    }
    both, alone = counters.parse(ncu_output(short, long, short), [2, 1])
    assert (both["dram_read_bytes"], both["fma_share"], alone["fma_share"]) == (1000500, 0.8, 0.05)
    assert both["stalls"] == [("waiting for an earlier result", 0.75), ("waiting at a barrier", 0.25)]


@pytest.mark.parametrize(
    ("output", "cause"), [("==ERROR== ERR_NVGPUCTRPERM - no", "may not read"), ("==ERROR== Broken", "Broken")]
)
def test_a_refusal_by_ncu_is_explained(output, cause):
    with pytest.raises(counters.NoCounters, match=cause):
        counters.parse(output, [1])


@pytest.mark.gpu
def test_without_ncu_a_profile_goes_on(gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(counters, "ncu_path", lambda: None)
    assert "not installed" in profile_counters(gpu, Store(tmp_path), find_problem("gemm:K=8,N=8"))


THEN = Record("stage", "NVIDIA H200", driver="1", time_us=100.0, spread_us=0.1, details={"parts": [{}] * 10})


@pytest.mark.parametrize(
    ("changes", "peer_now_us", "explanation"),
    [
        ({"time_us": 104.0}, 100.0, ""),
        ({"time_us": 200.0, "gpu": "NVIDIA T4"}, 100.0, "another card model"),
        ({"time_us": 105.5}, 100.0, "0.55 µs a launch"),
        ({"time_us": 110.0}, 109.0, "the peer moved by +9% too"),
        ({"time_us": 90.0, "driver": "2"}, 100.0, "another driver"),
        ({"time_us": 110.0}, 100.0, "no cause shows"),
    ],
)
def test_reproduce_explains_a_row_that_moved(changes, peer_now_us, explanation):
    comparison = Comparison(THEN, replace(THEN, **changes), THEN, replace(THEN, time_us=peer_now_us))
    assert comparison.agrees == (not explanation)
    assert comparison.explanation.startswith(explanation)
    assert bool(comparison.explanation) == bool(explanation)


def test_reproduce_names_the_nearest_workload(invoke):
    done = invoke("reproduce", "--workload", "alexnet.fc")
    assert (done.returncode, "Did you mean alexnet.fc7?" in done.stderr) == (2, True)


def test_reproduce_needs_a_gpu(invoke):
    done = invoke("reproduce")
    assert (done.returncode, "`report` shows the recorded times" in done.stderr) == (2, True)
