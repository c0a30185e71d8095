"""The command `emulate`, on a program in several files."""

import json

import pytest

from kernellab.cli.commands import program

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
