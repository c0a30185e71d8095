"""What was written against version 0.1 (9b53498), or stored with it, keeps working. release/ came from it."""

import importlib
import inspect
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kernellab.cli.commands import namespace
from tuner import Store
from tuner.results.freshness import Freshness, binary_hash
from variants import Problem, load_variant, render
from variants.cards import HOPPER
from variants.released import ROOT, released_files

RELEASE = Path(__file__).parent / "release"
INTERFACE = json.loads((RELEASE / "interface.json").read_text())
FINALS = [record for record in Store(RELEASE / "results").read() if record.kind == "final"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path, dirs_exist_ok=True))
    return tmp_path


@pytest.mark.parametrize("name", INTERFACE["python"])
def test_names_keep_their_parameters_and_members(name):
    package, _, attribute = name.partition(".")
    now, then = getattr(importlib.import_module(package), attribute), INTERFACE["python"][name]
    if parameters := then.get("parameters"):
        assert list(inspect.signature(now).parameters)[: len(parameters)] == parameters
    assert set(then.get("members", ())) <= {*dir(now), *getattr(now, "__annotations__", ())}


def test_tasks_keep_their_flags():
    now = {name: {flag.name for flag in task.get_arguments()} for name, task in namespace.tasks.items()}
    assert {name: set(flags) - now[name] for name, flags in INTERFACE["tasks"].items()} == {
        name: set() for name in INTERFACE["tasks"]
    }


def test_program_prints_what_it_did(project):
    environment = os.environ | {"PYTHONPATH": str(ROOT.parent), "CUDA_VISIBLE_DEVICES": ""}
    run = subprocess.run([sys.executable, "program.py"], env=environment, capture_output=True, text=True)
    assert run.stdout == (RELEASE / "program.txt").read_text(), run.stderr


def test_results_are_fresh_until_the_code_changes(project):
    kernels = [record for record in Store("results").read() if record.source_hash]
    assert len(kernels) > 50
    assert [record.variant for record in kernels if not Freshness().is_fresh(record)] == []
    Path("mine.cu").write_text(Path("mine.cu").read_text().replace("value + bias[m]", "value"))
    assert {record.variant for record in kernels if not Freshness().is_fresh(record)} == {"mine"}


@pytest.mark.parametrize(
    "record", FINALS, ids=lambda record: f"{record.layer.split(':')[0]}/{record.variant}"
)
def test_copy_of_a_released_variant_gives_the_same_code(record, tmp_path):
    problem = record.problem
    built_in = load_variant(record.variant, problem.operation.name)
    (path := tmp_path / f"copy{''.join(built_in.path.suffixes)}").write_text(released_files()[built_in.path])
    copy = load_variant(path, problem.operation.name)
    config = copy.in_order(record.config)
    then, now = (render(variant, problem, config) for variant in (copy, built_in))
    assert then.digest == now.digest or binary_hash(then) == binary_hash(now) != ""
    assert copy.supports == built_in.supports


@pytest.mark.parametrize("new", ["DILATION=2", "GROUPS=2", "K=1x3", "PAD=0x1", "SILU=1", "DTYPE=float16"])
def test_no_new_option_reaches_a_released_kernel(new):
    problem = Problem.parse(f"conv:C=4,H=16,W=16,M=16,{'K=3,' * (new[0] != 'K')}{new}", 2)
    released = [load_variant(r.variant) for r in FINALS if r.layer.startswith("conv:")]
    assert len(released) == 16
    assert [variant.name for variant in released if not variant.why_not(problem, HOPPER)] == []
