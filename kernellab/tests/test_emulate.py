"""Host code through the commands: a program in several files, and a host function."""

import json
import os
from pathlib import Path

import pytest

import kernellab
import tuner
from kernellab.cli.commands import program
from tuner.tests.test_host_function import TEXT as HOST_VARIANT

FILES = {
    "my headers/fill.h": "int filled(int count);\n",
    "fill.cu": """\ufeff#include "fill.h"
__global__ void fill(int* values) { values[threadIdx.x] = threadIdx.x; }
int filled(int count) {
  int *values, last;
  cudaMalloc(&values, count * sizeof(int));
  fill<<<1, count>>>(values);
  cudaMemcpy(&last, values + count - 1, sizeof last, cudaMemcpyDeviceToHost);
  return last;
}
""",
    "main.cpp": """#include <cstdio>
#include <cstdlib>
#include "fill.h"
int main(int, char** words) { return puts(words[1]), filled(atoi(words[2])); }
""",
}


def test_it_exits_with_the_status_of_the_program(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my headers").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, encoding="utf-8", newline="\r\n")
    options = ["--source", "fill.cu", "--include", "my headers", "--args", "'-a b' 6", "--json"]
    with pytest.raises(SystemExit) as ending:
        program.run(["kernellab", "emulate", "main.cpp", *options])
    printed = json.loads(capfd.readouterr().out)
    assert (ending.value.code, printed["output"], printed["faults"]) == (5, "-a b\n", [])


def test_a_host_function_is_not_exported(tmp_path):
    with pytest.raises(kernellab.UserError, match="has a host function"):
        kernellab.export(layer="gemm:K=20,N=40", variant=HOST_VARIANT, out=tmp_path / "layer.cu")


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="It needs two cores.")
@pytest.mark.parametrize(
    ("extra", "output", "fault"),
    [
        (0, "wrong 0, counted 0, forked 1\n", ""),
        (1, "", "That is a race"),
        (2, "", "That is a race"),
        (3, "", "reads out of bounds"),
        (4, "last\nwrong 0, counted 0, forked 1\n", ""),
        (5, "wrong 0, counted 8192, forked 1\n", ""),
    ],
)
def test_a_launch_on_all_cores_ends_as_on_one(extra, output, fault):
    ran = kernellab.emulate(Path(tuner.__file__).with_name("tests") / "cores.cu", args=str(extra))
    assert ran["output"] == output
    assert [fault in str(each) for each in ran["faults"]] == [True] * bool(fault)
