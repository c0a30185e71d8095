"""What only a card can show: compute-sanitizer's reports, and a sweep that outlives a poisoned context."""

import pytest

from experiments import tune
from experiments.checking import check_layer
from tuner import Plan, Status, Store
from tuner.checking.sanitize import sanitizer_path
from tuner.tests.gallery import LAYER, edited
from variants import Config, Problem, load_variant

pytestmark = pytest.mark.gpu
needs_sanitizer = pytest.mark.skipif(not sanitizer_path(), reason="compute-sanitizer is not installed")
PROBLEM = Problem.parse(LAYER, 2)


def sanitized(gpu, path, config):
    *_, last = check_layer(gpu, PROBLEM, [load_variant(path)], Config(config), use_sanitizer=True).findings
    return last.verdict


@needs_sanitizer
def test_sanitizer_finds_a_stray_read_that_changes_no_output(gpu, tmp_path):
    stray = "  if (x[B * C * H * W] == 12345) sum = 0;\n  y4d(b, m, h, w) = sum;"
    path, place = edited(tmp_path, [("  y4d(b, m, h, w) = sum;", stray)])
    verdict = sanitized(gpu, path, {"TILE": 8})
    assert verdict.status is Status.CRASH, verdict
    assert "memcheck" in verdict.message
    assert place in verdict.message


@needs_sanitizer
def test_sanitizer_finds_a_missing_barrier(gpu, tmp_path):
    path, _ = edited(tmp_path, [("__syncthreads();  // everyone has read it", "")], "tiled.cu")
    verdict = sanitized(gpu, path, {"TILE_WIDTH": 8})
    assert verdict.status is Status.WRONG, verdict
    assert "racecheck" in verdict.message
    assert "tiled.cu:" in verdict.message


def test_sweep_goes_on_past_a_crash_and_a_wrong_configuration(gpu, tmp_path, monkeypatch):
    monkeypatch.setattr("experiments.tuning.peers_for", lambda problem: [])
    monkeypatch.setattr("experiments.tuning.applicable_variants", lambda problem, arch: [])
    faulty = "y[TILE == 8 ? (size_t)B << 40 : &y4d(b, m, h, w) - y] = sum + (TILE == 16);"
    path, _ = edited(tmp_path, [("y4d(b, m, h, w) = sum;", faulty)])
    store = Store(tmp_path / "results")

    result = tune(gpu, store, PROBLEM, [load_variant(path)], Plan(trials=3))

    trials = {record.config["TILE"]: record for record in store.read() if record.kind == "trial"}
    assert {tile: record.status for tile, record in trials.items()} == {8: "crash", 16: "wrong", 32: "ok"}
    assert [tile for tile, record in trials.items() if record.time_us] == [32]
    assert result.standings.row("plain").record.kind == "final"
