"""No old verdict outlives an edit, no file is overwritten, and nothing piles up."""

import os
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

import kernellab
from tuner.compile import cache, nvcc
from variants import Problem, Tensor, UserError, find_operation, load_variant, render
from variants.cards import HOPPER
from variants.header import jinja

OPERATION = """from kernellab import Tensor, operation
import numpy as np
{}
@operation(sizes={{"N": 64}}, inputs={{"x": Tensor("N")}}, outputs={{"y": Tensor("N")}})
def op(x):
    {}
"""
HELPER = "FACTOR = 2\ndef scaled(x): return FACTOR * x\n"
KERNEL = """/* kernellab
op = "op.py"
[[launch]]
kernel = "k"
args = ["y", "x"]
block = [1]
grid = ["N"]
*/
__global__ void k(float* y, const float* x) { y[blockIdx.x] = 2 * fminf(x[blockIdx.x], 50); }
"""


@pytest.mark.parametrize(
    ("above", "body", "edited"),
    [
        ("import helper", "return helper.scaled(x)", "helper.py"),
        ("from helper import scaled", "return scaled(x)", "helper.py"),
        ("from helper import FACTOR", "return FACTOR * x", "helper.py"),
        ("", "import helper; return helper.scaled(x)", "helper.py"),
        ("class Settings: FACTOR = 2", "return Settings.FACTOR * x", "op.py"),
        ("class S:\n    def __init__(s): s.FACTOR = 2\ns = S()", "return s.FACTOR * x", "op.py"),
        ("import functools\nf = functools.partial(lambda x, FACTOR: FACTOR * x, FACTOR = 2)",
         "return f(x)", "op.py"),
        ("@np.vectorize\ndef f(v):\n    FACTOR = 2\n    return FACTOR * v", "return f(x)", "op.py"),
        ("", "return float(open('helper.py').readline()[8:]) * x", "helper.py"),
    ],
)  # fmt: skip
def test_an_edit_to_anything_that_a_reference_uses_changes_its_fingerprint(above, body, edited, tmp_path):
    (tmp_path / "helper.py").write_text(HELPER)
    (path := tmp_path / "op.py").write_text(OPERATION.format(above, body))
    before = find_operation(str(path)).fingerprint
    path.write_text(f"{path.read_text()}# a comment\n")
    assert find_operation(str(path)).fingerprint == before
    (tmp_path / edited).write_text((tmp_path / edited).read_text().replace("FACTOR = 2", "FACTOR = 3"))
    path.write_text(
        path.read_text() + "\n" * (not above)
    )  # what is read in a call is seen by the next command
    assert find_operation(str(path)).fingerprint != before


def test_export_refuses_a_wrong_kernel_and_keeps_what_it_did_not_make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "op.py").write_text(OPERATION.format("", "return 2 * x"))
    (tmp_path / "op.cu").write_text(KERNEL)
    with pytest.raises(UserError, match=r"not exported: it is wrong.*up to 300"):
        kernellab.export("op.py", "op.cu", out="out.cu")
    for _ in range(2):
        kernellab.export("relu:N=8", out="out.cu")
    for text in ("// mine", (tmp_path / "out.cu").read_text().replace("16 bytes", "32 bytes")):
        (tmp_path / "out.cu").write_text(text)
        with pytest.raises(UserError, match="no unedited export"):
            kernellab.export("relu:N=8", out="out.cu")
        assert (tmp_path / "out.cu").read_text() == text


def test_two_exported_convolutions_link_together(tmp_path):
    files = [tmp_path / "first.cu", tmp_path / "2nd layer.cu"]
    for filters, file in enumerate(files, start=2):
        kernellab.export(f"conv:C=1,H=8,W=8,M={filters},K=3", "constant", out=file, results=tmp_path)
    objects = nvcc.compile_objects(files, tmp_path, HOPPER, True, ["-DNO_SELF_CHECK"])
    subprocess.run(["ld", "-r", *objects, "-o", tmp_path / "both.o"], check=True)
    symbols = subprocess.check_output(["nm", tmp_path / "both.o"], text=True)
    assert set(re.findall(r" T (\w+)_run$", symbols, re.MULTILINE)) == {"first", "_2nd_layer"}


def test_a_users_arrays_get_no_file_that_could_be_left_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    values = np.arange(9.0)
    defined = kernellab.operation(outputs={"y": Tensor(9)})(lambda: values)
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)().sum())"
    assert subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(defined)) == b"36.0\n"
    assert not list(tmp_path.iterdir())


def test_the_cache_sheds_scraps_and_what_is_least_used(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELLAB_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    old, used, recent = (cache.cached_path(".bin", number) for number in range(3))
    for age, target in enumerate((used, old, recent), start=1):
        with cache.building(target) as draft:
            draft.write_bytes(bytes(1000))
        for file in target.parent.glob(f"{target.name}*"):
            os.utime(file, (age, age))
    assert cache.is_intact(used)
    (scrap := old.with_name("tmpkilled")).mkdir()
    with cache.scratch_folder() as in_use:
        cache.tidy()
        assert [path.exists() for path in (old, used, recent, scrap, in_use)] == [
            False,
            True,
            True,
            False,
            True,
        ]


HEADER = '/* kernellab\nop = "relu"\n[[launch]]\nkernel = "k"\nargs = ["y"]\nblock = [1]\ngrid = [1]\n*/\n'


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("{% set r = range(999)|list %}{% for a in r %}{% for b in r %}{% for c in r %}"
         + "{% endfor %}" * 3, "at most"),
        ("{% set n = namespace(s='x') %}{% for i in range(40) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
         "too much"),
        ("{{ 'x'|center(10**10) }}", "too much"),
        ('#include "0.h"', "nested too deeply"),
        ("{% include 'mine.cu.j2' %}", "Jinja"),
    ],
)  # fmt: skip
def test_rendering_is_bounded(code, says, tmp_path, monkeypatch):
    monkeypatch.setattr(jinja, "MOST_SECONDS", 2)
    for number in range(1200):
        (tmp_path / f"{number}.h").write_text(f'#include "{number + 1}.h"')
    (path := tmp_path / "mine.cu.j2").write_text(HEADER + code)
    with pytest.raises(UserError, match=says):
        render(load_variant(path), Problem.parse("relu:N=8"))
