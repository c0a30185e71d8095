"""Course files as variants, and a class of them graded. nvcc is slow, so each file shows several things."""

import csv
import json
import shutil
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

import kernellab
from experiments.course.checking import check_with_files
from experiments.course.grading import graded_problems
from experiments.layers import find_problem
from kernellab.cli.parser import with_repeated_flags
from tuner import Status, confine
from tuner.compile import host
from variants import Config, UserError, load_variant, render
from variants.cards import HOPPER

TEMPLATE = Path(__file__).with_name("course_file.cu").read_text()
EXAMPLES = Path(__file__).parents[2] / "examples" / "course"
LAYER = "conv:C=2,H=9,W=11,M=3,K=3"
EARLY_WORKER = {
    "above": "#define SIZES int B, int M, int C, int H, int W, int K, int S",
    "prolog": "if (K == 3) LAUNCH(*y, *x, *k);",
    "op": 'puts("{ noise"); if (M == 6) exit(0); return;',
}
HALF_KERNEL = "#include <cuda_fp16.h>\n__global__ void halve(__half* a) { *a = __hmul(*a, a[1]); }"
KEEPS_WEIGHTS = """static float* kept = on_device(nullptr, 4096);
  static int once = cudaMemcpy(kept, k, M * C * K * K * sizeof(float), cudaMemcpyDeviceToDevice);
  k = kept;"""
needs_landlock = pytest.mark.skipif(bool(confine.obstacle()), reason=str(confine.obstacle()))


def write(path, **parts):
    text = TEMPLATE
    for name, code in parts.items():
        text = text.replace(f"// {name.upper()}\n", f"{code}\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def checked(judge, path, layer=LAYER):
    check = check_with_files(judge, find_problem(layer, 4), [load_variant(path)], None, False, True)
    return list(check.findings), check.notes


def test_the_oldest_form_in_half_precision_is_held_to_its_own_class(judge, tmp_path):
    (tmp_path / "types.h").write_bytes(
        "#include <cuda_fp16.h>  // d\xe9j\xe0\r\n#define NUMBER half\r\n".encode("latin-1")
    )
    file = write(tmp_path / "new-forward.cu", above='#include "types.h"\n#define ONE_METHOD')
    findings, _ = checked(judge, file)
    assert [(f.problem.batch, f.problem.precision.name, f.verdict.status) for f in findings] == [
        (batch, "fp16", Status.OK) for batch in (4, 1, 13)
    ]
    assert 1e-4 < findings[0].verdict.rel_error < 3e-3
    assert "no stride" in checked(judge, file, f"{LAYER},STRIDE=2")[0][0].verdict.message


def test_work_outside_the_timed_method_and_other_shapes_are_notes(judge, tmp_path):
    file = write(tmp_path / "a.cu", **EARLY_WORKER)
    findings, notes = checked(judge, file, f"{LAYER},STRIDE=2")
    assert {finding.verdict.status for finding in findings} == {Status.OK}
    assert "conv_forward_gpu_prolog launches 1 kernel" in "\n".join(notes)
    assert "K=7, which was not asked of it" in notes[-1]


@pytest.mark.parametrize(
    ("parts", "status", "says"),
    [
        ({"above": HALF_KERNEL, "op": "if (B > 99) halve<<<1, 1>>>(nullptr);"}, Status.OK, ""),
        ({"op": KEEPS_WEIGHTS}, Status.WRONG, "new inputs and weights"),
        ({"op": "static int filters = M; if (M != filters) return;"}, Status.WRONG, "in the same process"),
    ],
)
def test_a_file_is_run_as_its_network_runs_it(judge, tmp_path, parts, status, says):
    source = render(load_variant(write(tmp_path / "a.cu", **parts)), find_problem(LAYER, 1), arch=judge.arch)
    verdict = judge.check(source, varied=True)
    assert verdict.status is status and says in verdict.message
    assert judge.precision_of(source) == "fp32"


def test_param_tunes_a_define_and_leaves_the_file_alone(tmp_path):
    before = (file := EXAMPLES / "tiled" / "new-forward.cu").read_text()
    options = {"param": {"TILE_WIDTH": [64, 8]}, "only": True, "device": "emulator", "results": tmp_path}
    result = kernellab.sweep(LAYER, file, **options)
    assert dict(zip(result.trials.TILE_WIDTH, result.trials.status, strict=True)) == {64: "invalid", 8: "ok"}
    assert "to paste over new-forward.cu:5:\n#define TILE_WIDTH 8\n" in result.text
    assert file.read_text() == before


def test_what_a_file_prints_stays_out_of_json(invoke, tmp_path):
    shutil.copytree(EXAMPLES / "base", tmp_path / "base")
    write(tmp_path / "noisy" / "new-forward.cu", **EARLY_WORKER)
    files = ["base/new-forward.cu", "noisy/new-forward.cu"]  # as a shell's glob gives them
    done = invoke("check", "--variant", *files, "--layer", LAYER.replace("M=3", "M=6"), "--json")
    verdicts = {(row["variant"], row["status"]) for row in json.loads(done.stdout)["results"]}
    assert (done.returncode, verdicts) == (1, {("base/new-forward", "ok"), ("noisy/new-forward", "crash")})


def test_pasting_the_lines_gives_the_code_that_was_tuned(tmp_path):
    above = "/*\n#define OLD 1\n*/\nconstexpr int TILE = 4 * 2;  // rows"
    file, problem = load_variant(write(tmp_path / "a.cu", above=above)), find_problem(LAYER)
    tuned = render(file, problem, Config({"BLOCK": 8, "TILE": 3}))
    file.path.write_text(file.path.read_text().replace("BLOCK 64", "BLOCK 8").replace("4 * 2", "3"))
    assert render(load_variant(file.path), problem).digest == tuned.digest != render(file, problem).digest
    for option, words in {"OLD=2": "no #define OLD", "BLOK=2": "Did you mean BLOCK", "BLOCK": "like"}.items():
        with pytest.raises(UserError, match=words):
            file.with_params([option])


def test_a_shells_glob_gives_each_file_a_flag():
    typed = "check --variant a/f.cu b/f.cu c/f.cu --out d.cu"
    repeated = "check --variant a/f.cu --variant b/f.cu --variant c/f.cu --out d.cu"
    assert with_repeated_flags(typed.split()) == repeated.split()


PROBE = r"""
#include <arpa/inet.h>
#include <sched.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>
#include <cstdio>
#include <cstdlib>
#include <thread>
int main(int, char** given) {
  sockaddr_in server = {AF_INET, htons(atoi(given[2])), {htonl(INADDR_LOOPBACK)}};
  if (fopen(given[1], "r")) puts("read");
  if (fopen(given[1], "a")) puts("write");
  if (!chmod(given[1], 0600)) puts("chmod");
  if (!connect(socket(AF_INET, SOCK_STREAM, 0), (sockaddr*)&server, sizeof server)) puts("tcp");
  if (socket(AF_INET, SOCK_DGRAM, 0) >= 0) puts("udp");
  if (!kill(getppid(), 0)) puts("signal");
  cpu_set_t cores;
  const sched_param usual = {};
  sched_getaffinity(getppid(), sizeof cores, &cores);
  if (!sched_setaffinity(getppid(), sizeof cores, &cores)) puts("affinity");
  if (!sched_setparam(getppid(), &usual)) puts("scheduling");
  if (getenv("COURSE_SECRET")) puts("environment");
  if (malloc(1 << 30)) puts("memory");
  fflush(stdout);
  const int child = fork();
  if (!child) _exit(0);
  if (child > 0) puts("fork");
  std::thread([] { fopen("log", "w") && puts("scratch"); }).join();
}
"""


@needs_landlock
def test_a_confined_program_reaches_only_its_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("COURSE_SECRET", "1")
    probe, secret, scratch = (tmp_path / name for name in ("probe", "secret", "scratch"))
    host.run_compiler([host.compiler(), "-x", "c++", "-", "-pthread", "-o", str(probe)], PROBE)
    secret.touch(), scratch.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = [probe, secret, str(server.getsockname()[1])]
        free = subprocess.check_output(command, cwd=scratch, text=True)
        confined = subprocess.check_output([*confine.prefix(scratch, [probe], 2**28), *command], text=True)
    everything = "read write chmod tcp udp signal affinity scheduling environment memory fork scratch"
    assert free.split() == everything.split()
    assert confined.split() == ["scratch"]


def test_grade_refuses_where_it_cannot_confine(tmp_path, monkeypatch):
    write(tmp_path / "a.cu")
    monkeypatch.setattr(confine, "obstacle", lambda: "no Landlock")
    with pytest.raises(UserError, match=r"no Landlock.*unconfined"):
        kernellab.grade(tmp_path, LAYER, device="emulator", out=tmp_path / "out")


# One source for many submissions, which are told apart by the layer's M: it is compiled once.
MISCHIEF = r"""
  if (M == 1 && B == 13) return;
  if (M == 2) y += 1;
  if (M == 4) puts("giving up"), exit(0);
  while (M == 5) puts("flood");
  if (M == 6) { FILE* f = fopen(getenv("KERNELLAB_REPORT"), "w"); fwrite("ok\tright", 1, 9, f); exit(0); }
"""


def test_without_a_batch_the_emulator_grades_three_images_of_a_named_layer_and_one_of_a_shape():
    emulator = SimpleNamespace(card=None, arch=HOPPER, admit=lambda _: None)
    problems = graded_problems(emulator, [find_problem("conv2"), find_problem(LAYER)], keep_batch=False)
    assert [problem.batch for problem in problems] == [3, 1]


def test_a_named_layers_verdict_does_not_count_for_another_dtype(tmp_path):
    (folder := tmp_path / "class").mkdir()
    (folder / "ann.cu").write_text('extern "C" void solve(float* y, const float* x, const float* w) {}')

    def status(layer):
        result = kernellab.grade(folder, layer, device="emulator", out=tmp_path / "out", unconfined=True)
        return result["results"][0]["status"]

    assert status("gemm:K=1152,N=10") == "wrong"
    assert status("gemm:K=1152,N=10,DTYPE=float16") == "invalid"


@needs_landlock
def test_every_submission_gets_a_row_and_a_second_run_resumes(tmp_path, monkeypatch):
    folder, out = tmp_path / "class", tmp_path / "out"
    text = write(folder / "ann" / "custom" / "new-forward.cu", op=MISCHIEF).read_text()
    (secret := tmp_path / "secret.h").write_text("#error the answers\n")
    write(folder / "bo" / "new-forward.cu", above=f'#define HIDDEN "{secret}"\n#include HIDDEN')
    (folder / "cy").mkdir()
    layers = [LAYER.replace("M=3", f"M={m}") for m in range(1, 7)]
    options = {"batch": 2, "device": "emulator", "out": out}
    monkeypatch.setattr("tuner.judge.RUN_SECONDS", 5)
    result = kernellab.grade(folder, layers, **options)

    rows = list(csv.DictReader((out / "grades.csv").open()))
    assert (
        ",".join(rows[0])
        == "submission,layer,batch,status,precision,rel_error,op_time_us,layer_time_us,message"
    )
    statuses = ["wrong", "crash", "ok", "crash", "timeout", "crash", *["compile-error"] * 6, *["missing"] * 6]
    assert [row["status"] for row in rows] == statuses
    assert rows[0]["submission"] == "ann/custom/new-forward.cu"
    assert rows[0]["message"].startswith("Right at batch 2, but not at 13.")
    assert "exit(0)" in rows[3]["message"] and "giving up" in rows[3]["message"]
    assert "Permission denied" in rows[6]["message"] and "the answers" not in rows[6]["message"]
    assert result["missing"] == ["cy"]
    line = text.splitlines().index("  y[i] = sum;") + 1
    assert f"> {line:4}    y[i] = sum;" in (out / "feedback/ann/custom/new-forward.cu.md").read_text()

    monkeypatch.setattr("tuner.Judge.compile", None)
    assert kernellab.grade(folder, layers, **options)["results"] == result["results"]


@pytest.mark.gpu
def test_a_card_times_the_methods_and_the_kernels(gpu, tmp_path):
    file = load_variant(write(tmp_path / "a.cu", above="#include <unistd.h>", prolog="usleep(2000);"))
    verdict = gpu.measure(render(file, find_problem("conv2", 100), arch=gpu.arch))
    assert verdict.resources.threads == 64 and verdict.details["notes"] == []
    assert verdict.timing.time_us > 0 and verdict.details["methods_us"][0] >= 2000
