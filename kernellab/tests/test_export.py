"""The exported file, built as its opening comment says."""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from experiments import find_problem, tune
from kernellab import export_source
from tuner import Judge, Plan, Store
from tuner.devices.cuda.card import local_architecture
from tuner.tests.gallery import LAYER, edited
from variants import Problem, UserError, load_variant
from variants.model.operations import OPERATIONS

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")

ODD_CONV = "conv:C=5,H=23,W=19,M=7,K=3,STRIDE=2,PAD=1,BIAS=1"
EVERY_OPTION = (
    "conv:C=4,H=9,W=11,M=6,K=2x3,STRIDE=2x1,PAD=0x2,DILATION=1x2,GROUPS=2,BIAS=1,RESIDUAL=1,GELU=1,"
    "DTYPE=bfloat16,LAYOUT=nhwc"
)
OWN_OPERATION = """
from kernellab import Tensor, operation

@operation(
    sizes={"N": 1000},
    inputs={"total": Tensor("N"), "steps": Tensor("N", dtype="int64", values=(-9, 9))},
    outputs={"total": Tensor("N"), "signs": Tensor("N", dtype="int8")},
    scalars={"rate": 0.3},
)
def advance(total, steps, rate):
    return {"total": total + rate * steps, "signs": steps < 0}
"""
OWN_KERNEL = """/* kernellab
op = "advance.py"
[[launch]]
kernel = "advance"
args = ["total", "signs", "steps", "rate", "N"]
block = [128]
grid = ["ceil_div(N, 128)"]
*/
#include <cstdint>
__global__ void advance(float* total, int8_t* signs, const int64_t* steps, double rate, size_t count) {
  const size_t i = blockIdx.x * 128 + threadIdx.x;
  if (i < count) total[i] += rate * steps[i], signs[i] = steps[i] < 0;
}
"""
C_CALLER = """
typedef struct gemm_layer gemm_layer;
int gemm_create(gemm_layer**, const double*, const double*, void*);
int gemm_destroy(gemm_layer*);
int main(void) {
  gemm_layer* layer = 0;
  return !(gemm_create(&layer, 0, 0, 0) == 1 && gemm_destroy(layer) == 0);  /* 1 is cudaErrorInvalidValue */
}
"""


def exported(folder, layer, batch, variant=None, precision=None, arch=None):
    problem = find_problem(layer, batch, precision)
    return export_source(problem, folder, variant and load_variant(variant, problem.operation.name), arch)


def own_operation(folder):
    """The layer, its batch and its variant."""
    (folder / "advance.py").write_text(OWN_OPERATION)
    (folder / "advance.cu").write_text(OWN_KERNEL)
    return str(folder / "advance.py"), None, folder / "advance.cu"


def example_of(operation):
    return Problem.of(operation.name, {**operation.example, "B": 1}).layer


def build(text, folder, *extra):
    """Runs the first command of the opening comment, and returns the program."""
    command = re.search(r"//   (nvcc .*) &&", text)[1].split()
    folder.mkdir(exist_ok=True)
    (folder / command[-3]).write_text(text)
    done = subprocess.run([*command, *extra], cwd=folder, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    return folder / command[-1]


def self_check(text, folder):
    return subprocess.run([build(text, folder)], capture_output=True, text=True, check=False)


@needs_nvcc
@pytest.mark.parametrize(
    "case",
    [
        (EVERY_OPTION, 100),
        ("conv2", 100, "wgmma_stem", "fp16"),
        ("gemm:K=64,N=64,DTYPE=float16", 8, "ldmatrix"),
    ],
)
def test_a_winner_builds_without_warnings(tmp_path, case):
    assert build(exported(tmp_path, *case), tmp_path).exists()


@needs_nvcc
def test_a_users_operation_is_exported_with_its_own_types(tmp_path):
    text = exported(tmp_path, *own_operation(tmp_path))
    assert (
        "advance_run(const advance_layer* layer, float* total, int8_t* signs, const int64_t* steps," in text
    )
    assert "total, signs, steps, double(0.3), uint64_t(1000)" in text
    assert build(text, tmp_path / "built").exists()


@needs_nvcc
def test_a_c_program_links_with_the_launcher_and_gets_its_errors(tmp_path):
    (tmp_path / "caller.c").write_text(C_CALLER)
    problem = find_problem("gemm:K=70,N=45,BIAS=1,RELU=1", 37, "fp64")
    text = export_source(problem, tmp_path, name="gemm")
    assert subprocess.run([build(text, tmp_path, "-DNO_SELF_CHECK", "caller.c")], check=False).returncode == 0


@needs_nvcc
def test_the_self_check_says_when_the_host_runs_out_of_memory(tmp_path):
    text = exported(tmp_path, "gemm:K=65536,N=1", 4096, "naive")
    program = build(text.replace("RETURN_IF_FAILED(cudaM", "void(cudaM"), tmp_path)  # as if there were a GPU
    done = subprocess.run(f"ulimit -d 500000; {program}", shell=True, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "FAILED: the host has too little memory for the test data\n")


def test_a_kernel_recorded_as_wrong_is_refused_until_it_is_mended(tmp_path):
    problem, path = find_problem(LAYER, 2), edited(tmp_path, [("sum = 0;", "sum = 1;")])[0]
    with Judge("emulator") as judge:
        tune(judge, Store(tmp_path), problem, [load_variant(path)], Plan(trials=1))
    for batch in (2, 100):
        with pytest.raises(UserError, match="recorded as wrong"):
            export_source(problem.at_batch(batch), tmp_path, load_variant(path))
    assert "sum = 0;" in export_source(problem, tmp_path, load_variant(edited(tmp_path, [])[0]))


def test_a_kernel_that_cannot_be_launched_is_refused(tmp_path):
    variant = load_variant(edited(tmp_path, [("[8, 16, 32]", "[64]")])[0])
    with pytest.raises(UserError, match=r"TILE=64 cannot run .* 4,?096"):
        export_source(find_problem(LAYER, 2), tmp_path, variant)


def test_a_variant_that_does_not_apply_is_refused(tmp_path):
    with pytest.raises(UserError, match="split_atomic does not apply"):
        exported(tmp_path, ODD_CONV + ",RELU=1", 1, "split_atomic")


@pytest.mark.gpu
@needs_nvcc
def test_the_self_check_passes(tmp_path):
    cases = [
        ("conv1", 1000),
        ("alexnet.conv3", 1, "split_atomic"),
        ("alexnet.conv3", 1, "split_tree"),
        ("alexnet.fc7", 128),
        ("alexnet.conv2", 128),
        ("alexnet.conv2", 1),
        ("conv2", 100, "persistent"),
        ("conv2", 100, None, "fp16"),
        ("alexnet.conv1", 4, None, "tf32x3"),
        ("alexnet.fc7", 128, None, "tf32"),
        (ODD_CONV + ",RELU=1", 3, None, "fp64"),
        (EVERY_OPTION, 3),
        own_operation(tmp_path),
        ("conv:C=64,H=14,W=14,M=64,K=3,PAD=1,DTYPE=float16,LAYOUT=nhwc", 8),
        *((example_of(operation), 1) for operation in OPERATIONS.values()),
    ]
    if local_architecture().number == 90:
        cases.append(("gemm:K=256,N=128,BIAS=1", 64, "wgmma_producer", "tf32"))
    texts = [exported(tmp_path, *case) for case in cases]
    with ThreadPoolExecutor() as threads:
        runs = threads.map(self_check, texts, [tmp_path / str(index) for index in range(len(cases))])
        for case, done in zip(cases, runs, strict=True):
            assert (done.returncode, done.stdout[:3]) == (0, "ok:"), (case, done.stdout)


@pytest.mark.gpu
@needs_nvcc
def test_the_self_check_fails_when_the_kernel_is_slightly_wrong(tmp_path):
    text = exported(tmp_path, ODD_CONV, 3, "naive")
    sabotaged = text.replace("= activate(sum);", "= activate(sum * real(1.001));")
    assert sabotaged != text
    done = self_check(sabotaged, tmp_path)
    assert (done.returncode, done.stdout[:6]) == (1, "WRONG:")
