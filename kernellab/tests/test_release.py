"""What was written against the docs of 83d4307, or stored by it or by 9b53498, keeps working."""

import importlib
import inspect
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from experiments.winners import known_winners
from kernellab.cli.commands import namespace
from tuner import Store
from tuner.results.freshness import Freshness
from tuner.results.standings import all_standings
from variants import Problem, load_variant
from variants.cards import HOPPER

RELEASE = Path(__file__).parent / "release"
INTERFACE = json.loads((RELEASE / "interface.json").read_text())
FINALS = Store(RELEASE / "9b53498").read(["final"])


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path, dirs_exist_ok=True))
    return tmp_path


@pytest.mark.parametrize("name", INTERFACE["python"])
def test_names_keep_their_parameters_and_members(name):
    package, _, attribute = name.partition(".")
    now, then = getattr(importlib.import_module(package), attribute), INTERFACE["python"][name]
    if parameters := then.get("parameters"):
        assert [name for name in inspect.signature(now).parameters if name in parameters] == parameters
    assert set(then.get("members", ())) <= {*dir(now), *getattr(now, "__annotations__", ())}


def test_tasks_keep_their_flags():
    now = {name: {flag.name for flag in task.get_arguments()} for name, task in namespace.tasks.items()}
    assert {name: set(flags) - now[name] for name, flags in INTERFACE["tasks"].items()} == {
        name: set() for name in INTERFACE["tasks"]
    }


def test_documented_program_runs_with_a_copy_of_specialized(project):
    environment = os.environ | {"PYTHONPATH": str(RELEASE.parents[2]), "CUDA_VISIBLE_DEVICES": ""}
    run = subprocess.run([sys.executable, "program.py"], env=environment, capture_output=True, text=True)
    assert run.stdout == "emulator ok False\n", run.stderr


@pytest.mark.parametrize("commit", ["9b53498", "83d4307"])
def test_results_open_whole_and_show_their_times(project, commit):
    records = Store(commit).read()
    assert len(records) == sum(len(file.read_text().splitlines()) for file in Path(commit).glob("*.jsonl"))
    rows = [row.record for each in all_standings(records, Freshness()) for row in each.rows]
    kernels = [record for record in records if record.source_hash]
    assert {(r.layer, r.variant, bool(r.time_us)) for r in rows} == {
        (r.layer, r.variant, bool(r.time_us)) for r in kernels
    }


@pytest.mark.parametrize("commit", ["9b53498", "83d4307"])
def test_results_start_the_next_sweep(commit):
    final = next(r for r in Store(RELEASE / commit).read(["final"]) if r.layer.startswith("conv:"))
    variant, problem = load_variant(final.variant), final.problem.at_batch(77)
    final = replace(final, batch=77, config=variant.space(problem, HOPPER).candidates[-1])
    assert known_winners(variant, problem, HOPPER, [final])[0] == final.config


@pytest.mark.parametrize("new", ["DILATION=2", "GROUPS=2", "K=1x3", "PAD=0x1", "SILU=1", "DTYPE=float16"])
def test_no_new_option_reaches_a_released_kernel(new):
    problem = Problem.parse(f"conv:C=4,H=16,W=16,M=16,{'K=3,' * (new[0] != 'K')}{new}", 2)
    released = [load_variant(r.variant) for r in FINALS if r.layer.startswith("conv:")]
    assert len(released) == 16
    assert [variant.name for variant in released if not variant.why_not(problem, HOPPER)] == []
