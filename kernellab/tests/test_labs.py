"""A lab's own program, from its folder to a profile, a sweep, a report and a grade."""

import json
import os
import re
import select
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import kernellab
from experiments.programs.outputs import difference, without_timer_lines
from reports.figures.warps import compared, warp_accesses
from reports.programs import Version, compose
from tuner import Store
from tuner.compile.cache import cache_folder
from tuner.programs.building import TOOLKIT_PATH
from tuner.programs.events import read_events
from tuner.programs.program import Program

TRAINING = Path(__file__).parents[2] / "examples" / "training"
KERNELS = """
#include <cuda_fp16.h>
#define WIDTH 2
__global__ void squares(int* to, int count) {
  const int at = blockIdx.x * WIDTH + threadIdx.x;
  if (at < count) to[at] = at * __shfl(at, threadIdx.x);
}
void run(int* to, int count) {
  int* device;
  cudaMalloc(&device, 4 * count);
  squares<<<(count + WIDTH - 1) / WIDTH, WIDTH>>>(device, count);
  cudaThreadSynchronize();
  cudaMemcpy(to, device, 4 * count, cudaMemcpyDeviceToHost);
}
"""
MAIN = """
#include <cstdio>
void run(int*, int);
int main() {
  static int values[65536];
  long count, sum = 0;
  scanf("%ld", &count), run(values, count);
  for (int i = 0; i < count; ++i) sum += values[i];
  printf("Sum %ld\\n", sum);
}
"""
MAKEFILE = """NVCC = /usr/local/cuda-10.2/bin/nvcc -std=c++11 -arch=sm_35
lab: out/main.o out/kernels.o
\t$(NVCC) $^ -o $@
out/%.o: %.cu
\t$(NVCC) -c $< -o $@
out/%.o: %.cpp
\tg++ -c $< -o $@
"""
ASSIGNMENT = """provided = "provided"
[[case]]
name = "even"
run = "./lab"
stdin = "4"
output = "Sum 14"
points = 6
[[case]]
name = "odd"
run = "./lab"
stdin = "3"
expect = "^Sum 5$"
points = 4
"""
RUN = "echo 40000 | ./lab"


def written(folder, **files):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        Path(folder, name.replace("_", ".")).write_text(text)
    return Path(folder)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return written("lab", Makefile=MAKEFILE.replace("\n", "\r\n"), main_cpp=MAIN, kernels_cu=KERNELS)


@pytest.mark.parametrize("device", ["emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_an_old_makefile_is_built_in_a_copy_and_profiled(lab, device):
    profile = kernellab.profile(program=lab, run=RUN, device=device)
    assert profile["output"] == f"Sum {sum(i * i for i in range(40000))}\n"
    assert [(kernel["name"], kernel["calls"]) for kernel in profile["kernels"]] == [("squares", 1)]
    assert {part["name"]: part.get("bytes") for part in profile["parts"]}["download"] == 160000
    assert profile["predicted"] == (device == "emulator")
    notes = " ".join(profile["notes"])
    assert all(word in notes for word in ("cuda-10.2", "sm_35", "cudaThreadSynchronize", "out/"))
    assert sorted(path.name for path in lab.iterdir()) == ["Makefile", "kernels.cu", "main.cpp"]


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_cmake_is_run_again_in_place_of_the_makefile_that_it_once_made(lab):
    lists = (
        "cmake_minimum_required(VERSION 3.10)\nproject(lab CXX CUDA)\nadd_executable(lab main.cpp kernels.cu)"
    )
    written(lab, Makefile="# CMAKE generated file\nall:\n\t/gone/cmake\n", CMakeLists_txt=lists)
    assert kernellab.emulate(lab, run="echo 4 | build/lab")["output"] == "Sum 14\n"


def test_a_program_with_a_fault_is_still_profiled(lab):
    written(lab, kernels_cu=KERNELS.replace("if (at < count)", ""))
    profile = kernellab.profile(program=lab, run="echo 3 | ./lab", device="emulator")
    (fault,) = profile["faults"]
    assert "writes out of bounds at lab/kernels.cu:6" in fault
    assert (profile.ok, profile["output"], profile["kernels"][0]["time_us"] > 0) == (False, "Sum 5\n", True)


def test_the_hosts_time_is_the_shorter_of_its_cpu_and_elapsed_times(tmp_path, monkeypatch):
    code = """#include <ctime>
    long elapsed, cpu;  // The program replaces the system's clocks, and moves them by hand.
    extern "C" int clock_gettime(clockid_t clock, timespec* now) noexcept {
      return *now = {1, clock == CLOCK_PROCESS_CPUTIME_ID ? cpu : elapsed}, 0;
    }
    int main() {
      void* memory;
      elapsed = 900, cpu = 200, cudaMalloc(&memory, 4);  // as on a busy machine
      elapsed = 1000, cpu = 3000, cudaFree(memory);  // as with many threads
    }"""
    monkeypatch.setenv("KERNELLAB_TRACE", str(trace := written(tmp_path / "trace")))
    kernellab.emulate(written(tmp_path, clocks_cu=code) / "clocks.cu")
    assert [event.start_ns for event in read_events(trace)] == [200, 1000, 1000]


def test_a_program_without_cuda_is_given_its_cpu_time_and_is_run_again_as_before(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wait, usage = os.wait4, SimpleNamespace(ru_utime=2e-6, ru_stime=1e-6)
    monkeypatch.setattr(os, "wait4", lambda *arguments: (*wait(*arguments)[:2], usage))
    folder = written("plain", main_c="int main(int words, char** _) { return words != 2; }")
    profile = kernellab.profile(program=folder, build="gcc main.c -o own", args=["a b"], device="emulator")
    assert profile["parts"][-1]["time_us"] == pytest.approx(3)
    assert "measured here as CPU time" in profile.text
    # After an edit it is built and run as before, and fails if the edit makes it fail.
    written(folder, main_c="int main(int words, char** _) { return words; }")
    cause = "The run of plain failed: it exited with 2."
    with pytest.raises(kernellab.UserError, match=cause):
        kernellab.estimate(program=folder)
    good, failed = Store("results").read(["program"])
    assert (failed.details["args"], failed.details["build"]) == (["a b"], "gcc main.c -o own")
    records = {"first": good, "plain": failed, "last": good}
    versions = [Version(name, record, {}, Path(name)) for name, record in records.items()]
    bullets = compose(versions, []).sections[0].blocks[-1]
    findings = " ".join(span for item in bullets.items for span in item.spans)
    assert f"{cause} It gets no speedup." in findings
    assert re.findall(r"as fast as (\w+)", findings) == ["first"]


def test_a_sweep_counts_only_runs_that_print_the_same(lab):
    written(lab, kernels_cu=KERNELS.replace("(count + WIDTH - 1)", "count"))
    swept = kernellab.sweep(program=lab, run=RUN, param={"WIDTH": [2, 16, 31]}, device="emulator")
    assert {row["config"]["WIDTH"]: row["status"] for row in swept["results"]} == {
        2: "ok",
        16: "ok",
        31: "wrong",
    }
    assert [line["text"] for line in swept["best"]["lines"]] == ["#define WIDTH 16"]


def test_the_report_sets_each_gain_beside_its_estimate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    versions = [TRAINING / name for name in ("cpu.cpp", "copying.cu", "resident.cu")]
    profiles = [kernellab.profile(program=each, args="26", device="emulator") for each in versions]
    assert len({profile["output"] for profile in profiles}) == 1
    assert ["allocated 52 times" in " ".join(each["advice"]) for each in profiles] == [False, True, False]
    kernellab.report(program=versions)
    text = Path("report/report.md").read_text()
    assert "Time was saved in upload, download, allocation and free. By Amdahl's law" in text
    assert "-    train(d_net, d_examples);" in text
    assert "differs" not in text
    assert "\nTimes are predicted for the NVIDIA H200, with the host's CPU time measured here\n" in text
    assert Path("report/diffs/2-copying.diff").read_text().startswith("--- cpu.cpp\n+++ copying.cu\n")
    # The same profile, with another result in its output.
    store = Store("results")
    last = list(store.read(["program"]))[-1]
    store.append(replace(last, created=f"9{last.created[1:]}", details={**last.details, "output": "Err=7"}))
    kernellab.report(program=versions[2:0:-1])
    findings = Path("report/report.md").read_text().partition("## resident")[0]
    assert "left out. But its output differs from that of resident" in findings


def test_an_array_is_named_by_the_parameter_that_points_into_it(tmp_path):
    code = """#define KERNEL(name) __global__ void name(float* u) { atomicAdd(u, u[32 + threadIdx.x]); }
    struct Pair { float *to, *from; };
    template <int S> __global__ void pool(float* low, float* high) { low[threadIdx.x] = high[threadIdx.x]; }
    __global__ void pair(Pair p) { p.to[threadIdx.x] = p.from[threadIdx.x]; }
    KERNEL(made)
    float* get() { float* any; return cudaMalloc(&any, 512), cudaMemset(any, 0, 512), any; }
    int main() {
      float *a = get(), *b = get();
      pool<1><<<1, 32>>>(a, a + 64), pair<<<1, 32>>>({a, b}), made<<<1, 32>>>(b);
    }"""
    program = written(tmp_path, main_cu=code) / "main.cu"
    kernels = kernellab.profile(program=program, device="emulator", results=tmp_path / "results")["parts"][:3]
    found = {kernel["name"]: kernel["prediction"] for kernel in kernels}
    assert {name: {a["verb"]: a["array"] for a in each["accesses"]} for name, each in found.items()} == {
        "pool<1>": {"reads": "high", "writes": "low"},
        "pair": {"reads": "the pointer at byte 8 of p", "writes": "the pointer at byte 0 of p"},
        "made": {"updates": "parameter 1", "reads": "parameter 1"},
    }
    panels = compared({"made": found["made"]})
    assert [title for title, _ in panels] == ["made updates parameter 1 in global memory"]
    assert b"take 32 turns" in warp_accesses(panels)["svg"]
    assert not any(
        "counterpart" in title for title, _ in compared({n: found[n] for n in ("pool<1>", "pair")})
    )


def test_a_libwb_program_needs_no_library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = """#include <wb.h>
    int main(int count, char** words) {
      wbArg_t args = wbArg_read(count, words);
      int rows, columns;
      float* values = (float*)wbImport(wbArg_getInputFile(args, 1), &rows, &columns);
      wbLog(TRACE, rows, " x ", columns);
      wbSolution(args, values, rows, columns);
    }"""
    written(".", template_cu=code, a_raw="1 2\n3 4", b_raw="1 2\n3 5")
    outputs = [kernellab.emulate("template.cu", args=f"-e a.raw -i x,{name}.raw")["output"] for name in "ab"]
    assert outputs[0] == "TRACE: 1 x 2\nSolution is correct\n"
    assert "Expecting 4 but got 5" in outputs[1]


def test_libwb_turns_a_sparse_matrix_into_jagged_diagonals(tmp_path):
    code = """#include <wb.h>
    int main() {
      int starts[] = {0, 1, 1, 4, 6}, columns[] = {2, 0, 1, 3, 1, 2}, *out[4], sizes[] = {4, 4, 3, 6};
      float values[] = {1, 2, 3, 4, 5, 6}, *jagged;
      CSRToJDS(4, starts, columns, values, out, out + 1, out + 2, out + 3, &jagged);
      for (int i = 0; i < 4; ++i, putchar(' ')) for (int j = 0; j < sizes[i]; ++j) printf("%d", out[i][j]);
      for (int j = 0; j < 6; ++j) printf("%g", jagged[j]);
    }"""
    ran = kernellab.emulate(written(tmp_path, template_cu=code) / "template.cu")
    assert ran["output"] == "2301 3210 035 012123 251364"


@pytest.fixture
def assignment(lab):
    written("provided", Makefile=MAKEFILE, main_cpp=MAIN)
    return written(".", assignment_toml=ASSIGNMENT) / "assignment.toml"


def test_an_assignment_gives_points_by_case(assignment):
    written("class/right", kernels_cu=KERNELS)
    written("class/overruns/src", kernels_cu=KERNELS.replace("if (at < count)", ""))
    written("class/cheats", kernels_cu="void run(int*, int) {}", main_cpp='int main() { puts("Sum 14"); }')
    written("class/empty", notes_txt="")
    graded = kernellab.grade("class", assignment=assignment, device="emulator")
    points = graded.table.groupby("submission")["points"].sum().to_dict()
    assert points == {"right": 10, "overruns": 6, "cheats": 0, "empty": 0}


def test_the_executable_is_named_by_the_assignment_or_its_source_and_never_by_the_student(lab):
    lone = written("class/ann", lab_c="int main() {}", lab="built elsewhere")
    assert [Program(folder).executable_name for folder in (lone, lab)] == ["lab", "main"]
    written("class/ben", lab_h="")
    cases = "".join(f'[[case]]\nname = "{run}"\nrun = "{run}"\noutput = ""\n' for run in ("./own", "./gone"))
    written(".", a_toml=f'executable = "own"\n{cases}')
    graded = kernellab.grade("class", assignment="a.toml", device="emulator")
    assert list(graded.table["status"]) == ["ok", "invalid", "missing", "missing"]
    assert "could not start: ./gone: No such file or directory. The build made ./own." in " ".join(
        graded.text.split()
    )


def test_a_students_makefile_is_confined(assignment, tmp_path):
    Path("provided/Makefile").unlink()
    written("class/writes", kernels_cu=KERNELS, Makefile=f"all:\n\ttouch {tmp_path}/escaped\n")
    assert not kernellab.grade("class", assignment=assignment, device="emulator").table["points"].any()
    assert not (tmp_path / "escaped").exists()


def test_the_autograder_writes_what_gradescope_reads(assignment, tmp_path):
    written("class/nobody", notes_txt="")
    kernellab.grade("class", assignment=assignment, device="emulator", autograder="autograder.zip")
    zipfile.ZipFile("autograder.zip").extractall("source")
    written("submission", kernels_cu=KERNELS.replace("if (at < count)", "")), written("results")
    places = {"AUTOGRADER": str(tmp_path), "PYTHON": sys.executable, "KERNELLAB_CACHE": str(cache_folder())}
    subprocess.run(["bash", "source/run_autograder"], env=os.environ | places, check=True)
    tests = json.loads(Path("results/results.json").read_text())["tests"]
    scores = [(test["name"], test["score"], test["max_score"], test["status"]) for test in tests]
    assert scores == [("even", 6, 6, "passed"), ("odd", 0, 4, "failed")]


@pytest.mark.parametrize(
    ("got", "expected", "is_alike"),
    [
        ("Err=44.0301\n\n", "Err=44.0304", True),
        ("Time: 9 ms, at 0x7ffe12", "Time: 12.5 ms, at 0x55aa01", True),
        ("Avg Time Per Step: 35, copy (ms) = 2", "Avg Time Per Step: 99, copy (ms) = 3.5", True),
        ("sum 1998 in 3.1 ms", "sum 1332 in 2.0 ms", False),
        ("a appears 3 times", "a appears 70 times", False),
        ("Temperature at time t: 3.5", "Temperature at time t: 99.5", False),
        ("Found 1 errors", "Found 0 errors", False),
        ("Sum 100001", "Sum 100000", False),
        ("Err=nan", "Err=44.0", False),
        ("Correct\nIncorrect", "Correct", False),
    ],
)
def test_outputs_may_differ_only_in_timings_and_rounding(got, expected, is_alike):
    assert (difference(got, expected) is None) == is_alike


def test_a_line_that_gives_only_a_time_can_be_left_out():
    results = "sum 1998 time 3 ms\nFAILED time: 3 ms\nTemperature at time t: 3.5\n"
    assert without_timer_lines(f"{results}GPU time: 3.5 ms\nElapsed (ms) = 2").strip() == results.strip()


def test_a_program_ends_with_a_command_that_is_killed(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    script = "from tuner.programs.shell import run_shell; run_shell('sleep 50 > pipe', '.', {}, stdin=0)"
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as command, pipe.open() as held:
        command.kill()
        assert select.select([held], [], [], 30)[0]  # the end of the file, once its writer is gone


def test_host_code_that_lacks_a_return_runs_on_past_an_unset_sum(tmp_path):
    code = """#include <stdio.h>
    __global__ void add(float* sum) { *sum += 1; }
    __attribute__((noinline)) int count(int* values, int n) { for (int i = 0; i < n; ++i) values[i] = i; }
    int main(int words, char**) {
      float *sum, got;
      int values[9];
      cudaMalloc(&sum, 4), add<<<1, 1>>>(sum), cudaMemcpy(&got, sum, 4, cudaMemcpyDeviceToHost);
      count(values, words + 3), printf("%d", values[2]);
    }"""
    ran = kernellab.emulate(written(tmp_path, main_cu=code) / "main.cu", keep_going=True)
    assert (ran["output"], ran["notes"]) == ("2", [])
    assert ["never set" in fault["message"] for fault in ran["faults"]] == [True]


def test_a_toolkits_path_is_replaced_after_a_flag_too():
    flags = "-L/usr/local/cuda/lib64/ -I/opt/cuda-9.0/include -L /usr/local/cuda $(HOME)/opt/cuda"
    assert TOOLKIT_PATH.sub("X", flags) == "-LX/lib64/ -IX/include -L X $(HOME)/opt/cuda"
