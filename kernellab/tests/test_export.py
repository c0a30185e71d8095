"""The exported file, built as its opening comment says."""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from experiments import find_problem
from kernellab import export_source
from kernellab.export.plain import plain_cuda
from variants import UserError, built_in_variants, load_variant
from variants.cards import Architecture

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")

ODD_CONV = "conv:C=5,H=23,W=19,M=7,K=3,STRIDE=2,PAD=1,BIAS=1"
C_CALLER = """
typedef struct gemm_layer gemm_layer;
int gemm_create(gemm_layer**, const double*, const double*, void*);
int gemm_destroy(gemm_layer*);
int main(void) {
  gemm_layer* layer = 0;
  return !(gemm_create(&layer, 0, 0, 0) == 1 && gemm_destroy(layer) == 0);  /* 1 is cudaErrorInvalidValue */
}
"""


def exported(folder, layer, batch, variant=None, precision="fp32", arch=None):
    problem = find_problem(layer, batch, precision)
    return export_source(problem, folder, variant and load_variant(variant, problem.operation.name), arch)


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
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_winner_builds_without_warnings(tmp_path, precision):
    assert build(exported(tmp_path, "conv1", 1000, precision=precision), tmp_path).exists()


@needs_nvcc
def test_a_c_program_links_with_the_launcher_and_gets_its_errors(tmp_path):
    (tmp_path / "caller.c").write_text(C_CALLER)
    text = exported(tmp_path, "gemm:K=70,N=45,BIAS=1,RELU=1", 37, precision="fp64")
    assert subprocess.run([build(text, tmp_path, "-DNO_SELF_CHECK", "caller.c")], check=False).returncode == 0


@pytest.mark.parametrize(
    ("layer", "precision"),
    [("conv:C=8,H=26,W=26,M=8,K=3", "fp32"), ("lenet5.fc1", "fp32"), ("conv2", "fp16")],
)
def test_no_variant_leaves_a_trace_of_the_lab(tmp_path, layer, precision):
    problem, arch = find_problem(layer, 1, precision), Architecture.named(86)
    variants = [v for v in built_in_variants(problem.operation.name) if not v.why_not(problem, arch)]
    assert len(variants) > 1
    for variant in variants:
        text = export_source(problem, tmp_path, variant, arch)
        assert not re.search("kernellab|emulat", text, re.IGNORECASE)
        assert f"Kernel:  {variant.name}" in text
        assert "code=sm_86" in text


def test_only_the_gpu_branch_of_a_guard_is_kept():
    text = (
        "// The emulator has its own.\n#ifdef KERNELLAB_EMULATOR\n#if A\nslow();\n#endif\n#else\n"
        '#if B\nfast("//");  // kept\n#else\nother();  // not on the emulator\n#endif\n#endif\nafter();'
    )
    assert plain_cuda(text) == '#if B\nfast("//");  // kept\n#else\nother();\n#endif\nafter();'


def test_a_comment_loses_only_what_it_says_of_the_lab():
    assert plain_cuda("// It ends\n// here. The emulator differs.\nrun();") == "// It ends\n// here.\nrun();"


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
    ]
    texts = [exported(tmp_path, *case) for case in cases]
    with ThreadPoolExecutor() as threads:
        runs = threads.map(self_check, texts, [tmp_path / str(index) for index in range(len(cases))])
        for case, done in zip(cases, runs, strict=True):
            assert (done.returncode, done.stdout[:3]) == (0, "ok:"), (case, done.stdout)


@pytest.mark.gpu
@needs_nvcc
def test_the_self_check_fails_when_the_kernel_is_slightly_wrong(tmp_path):
    text = exported(tmp_path, ODD_CONV, 3, "naive")
    sabotaged = text.replace("real(0) : sum;", "real(0) : sum * real(1.001);")
    assert sabotaged != text
    done = self_check(sabotaged, tmp_path)
    assert (done.returncode, done.stdout[:6]) == (1, "WRONG:")
