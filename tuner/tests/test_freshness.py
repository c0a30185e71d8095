"""Which edits and moves make a record stale."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tuner import Status, Store, Verdict
from tuner.compile import build
from tuner.results.freshness import Freshness
from tuner.sweep.recorder import Recorder
from variants import Config, Problem, load_variant, render
from variants.cards import Architecture

PROBLEM = Problem.parse("relu:N=64")
TEXT = """\
/* kernellab
op = "relu"
[params]
THREADS = [32, 64]
[[launch]]
kernel = "relu"
args = ["y", "x", "COUNT"]
block = ["THREADS"]
grid = ["SMS"]
*/
__global__ void relu(float* y, const float* x, int count) {
  const int index = blockIdx.x * THREADS + threadIdx.x;
  if (index < count) y[index] = fmaxf(x[index], 0);
}
"""


@pytest.fixture
def project(tmp_path):
    """With one record from a card of 40 multiprocessors."""
    (folder := tmp_path / "project").mkdir()
    (folder / "mine.cu").write_text(TEXT)
    arch, config, mine = Architecture.named(75, 40), Config({"THREADS": 64}), load_variant(folder / "mine.cu")
    judge = SimpleNamespace(card=SimpleNamespace(driver="1"), name="T4", arch=arch, compiler="", timeout=None)
    source = render(mine, PROBLEM, config, arch)
    verdict = Verdict(Status.OK, resources=build(source).resources)
    Recorder(judge, Store(folder / "results")).add_kernel(
        "final", PROBLEM, mine, config, source.digest, verdict
    )
    return folder


def is_fresh(project):
    (record,) = Store(project / "results").read()
    return Freshness().is_fresh(record)


@pytest.mark.parametrize(
    ("old", "new", "stays_fresh"),
    [
        ("__global__", "// Hello.\n__global__", True),
        ("index", "i", True),
        ("const int index", "using Index = int;\n  const Index index", True),
        ("__global__", "__device__ inline int unused() { return 1; }\n__global__", True),
        ("[32, 64]", "[16, 64]", True),
        ("[32, 64]", "[32]", False),
        ("fmaxf", "fminf", False),
        ('"SMS"', '"2 * SMS"', False),
        ("fmaxf", "no_such_function", False),
    ],
)
def test_edit(project, old, new, stays_fresh):
    (project / "mine.cu").write_text(TEXT.replace(old, new))
    assert is_fresh(project) == stays_fresh


def test_copied_project_speaks_of_its_own_variant(project):
    copy = shutil.copytree(project, project.with_name("copy"))
    (project / "mine.cu").write_text(TEXT.replace("fmaxf", "fminf"))
    assert (is_fresh(project), is_fresh(copy)) == (False, True)


def test_launch_that_depends_on_the_card_is_held_to_that_card(project):
    (record,) = Store(project / "results").read()
    assert Freshness().is_fresh(record)
    assert not Freshness().is_fresh(replace(record, multiprocessors=132))


def test_suffix_may_be_in_capitals(project):
    (file,) = (project / "results").glob("*.jsonl")
    file.rename(file.with_suffix(".JSONL"))
    assert is_fresh(project)
