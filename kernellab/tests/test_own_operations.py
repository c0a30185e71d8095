"""Operations that users define, from files and from Python."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

import kernellab
from kernellab import Tensor, UserError, operation
from tuner import Store
from tuner.results.freshness import Freshness
from tuner.results.standings import all_standings
from variants.model.operation import OWN


def kernel(parameters, body):
    names = json.dumps([parameter.split()[-1] for parameter in parameters.split(",")])
    return f"""/* kernellab
[params]
THREADS = [64, 32]

[[launch]]
kernel = "run"
args = {names}
block = ["THREADS"]
grid = ["ceil_div(N, THREADS)"]
*/
#include <cuda_fp16.h>
__global__ void run({parameters}) {{
  const int i = blockIdx.x * THREADS + threadIdx.x;
  if (i < N) {body};
}}
"""


def vector(**keywords):
    return Tensor("N", **keywords)


@operation(
    sizes={"N": 200}, inputs={"x": vector(), "y": vector()}, outputs={"y": vector()}, scalars={"a": 3.0}
)
def axpy(x, y, a):
    y += a * x
    return y


@operation(
    sizes={"N": 200},
    inputs={"x": vector(dtype="int64", values=(2**60, 2**61))},
    outputs={"quotient": vector(dtype="int64"), "rest": vector(dtype="uint8")},
)
def divide(x):
    return {"quotient": x // 7, "rest": x % 7}


@operation(sizes={"N": 200}, inputs={"x": vector(dtype="float16")}, outputs={"y": vector(dtype="float16")})
def square(x):
    return x * x


@operation(sizes={"N": 200}, inputs={"x": vector()}, outputs={"y": vector()})
def tiny(x):
    return 1e-9 * x


AXPY = "float* y, const float* x, float a, int N"
DIVIDE = "long long* quotient, unsigned char* rest, const long long* x, int N"
UNARY = "float* y, const float* x, int N"
HALF = "__half* y, const __half* x, int N"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(params=["emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.mark.parametrize(
    ("layer", "parameters", "right", "wrong"),
    [
        (axpy, AXPY, "y[i] += a * x[i]", "y[i] = a * x[i]"),
        (
            divide,
            DIVIDE,
            "quotient[i] = x[i] / 7, rest[i] = x[i] % 7",
            "quotient[i] = x[i] / 7 + (i == 5), rest[i] = x[i] % 7",  # too little for a double to show
        ),
        (square, HALF, "y[i] = x[i] * x[i]", "y[i] = x[i] * x[i] * __half(1.02f)"),
        (tiny, UNARY, "y[i] = 1e-9f * x[i]", "y[i] = 0"),
    ],
)
def test_right_and_wrong_kernels_are_told_apart(layer, parameters, right, wrong, device):
    texts = [kernel(parameters, right), kernel(parameters, wrong)]
    table = kernellab.sweep(layer, texts, trials=1, device=device).trials
    assert dict(zip(table["variant"], table["status"], strict=True)) == {"run": "ok", "run_2": "wrong"}


def test_awkward_sizes_find_a_kernel_that_is_right_only_at_the_default():
    result = kernellab.check(tiny, kernel(UNARY, "y[i] = 1e-9f * x[i % 256]"), device="emulator")
    assert result.table["status"][0] == "ok"
    assert not result.ok


def test_a_tolerance_can_be_set():
    rough = operation(sizes={"N": 200}, inputs=tiny.inputs, outputs=tiny.outputs, tolerance=0.01)(
        tiny.function
    )
    text = kernel(UNARY, "y[i] = 1.001e-9f * x[i]")
    assert kernellab.sweep(rough, text, trials=1, device="emulator").ok
    assert not kernellab.sweep(tiny, text, trials=1, device="emulator").ok


@pytest.mark.parametrize(
    ("body", "line", "words"),
    [("return a[N]", 15, "IndexError"), ("return a[1:]", 8, "returns y as"), ("pass", 8, "returns no y")],
)
def test_a_faulty_reference_is_blamed_and_the_kernel_is_not(folder, body, line, words):
    kernellab.new("scale.py")
    file = folder / "scale.py"
    file.write_text(re.sub(r"def scale.*", f"def scale(a, N):\n    {body}\n", file.read_text(), flags=re.S))
    with pytest.raises(UserError, match=rf"scale\.py:{line}: .*{words}"):
        kernellab.sweep("scale.py:N=100", trials=1, device="emulator")
    assert not [record for record in Store("results").read() if record.kind == "trial"]


def test_editing_the_reference_makes_verdicts_stale_but_a_comment_does_not(folder):
    def are_fresh():
        return {Freshness().is_fresh(r) for r in Store("results").read() if r.kind == "trial"}

    kernellab.new("scale.py")
    assert kernellab.sweep("scale.py:N=100", trials=1, device="emulator").ok
    file = folder / "scale.py"
    file.write_text(file.read_text().replace("    return", "    # A comment.\n    return"))
    assert are_fresh() == {True}
    file.write_text(file.read_text().replace("+ b", "- b"))
    assert are_fresh() == {False}
    assert not kernellab.sweep("scale.py:N=100", trials=1, device="emulator").ok


def test_a_reference_may_import_late_and_work_out_the_name_of_its_data(folder):
    kernellab.new("scale.py")
    file = folder / "scale.py"
    late = "    import late\n    return late.ZERO + float(open(__file__[:-2] + 'txt').read()) +"
    file.write_text(file.read_text().replace("    return", late))
    (folder / "late.py").write_text("ZERO = 0")
    (folder / "scale.txt").write_text("0")
    assert kernellab.sweep("scale.py:N=100", trials=1, device="emulator").ok
    (folder / "scale.txt").write_text("1")
    assert not kernellab.sweep("scale.py:N=100", trials=1, device="emulator").ok


def test_reading_results_runs_no_file_and_still_sees_edits(folder, monkeypatch):
    def standings():
        monkeypatch.delitem(OWN, "scale.py", raising=False)  # as in another process
        (found,) = all_standings(Store("results").read(), Freshness())
        return found

    kernellab.new("scale.py")
    file, helper = folder / "scale.py", folder / "scale_helper.py"
    helper.write_text("FACTOR = 1\n")
    file.write_text(file.read_text() + "import scale_helper\nopen('ran', 'w').close()\n")
    assert kernellab.sweep("scale.py:N=100", trials=1, device="emulator").ok
    loaded = Store("results").read()[0].problem
    (folder / "ran").unlink()

    helper.write_text("FACTOR = 1  # a comment\n")
    problem, (row,) = standings().problem, standings().rows
    assert (problem.flops, problem.bytes_moved, row.stale) == (loaded.flops, loaded.bytes_moved, False)
    helper.write_text("FACTOR = 2\n")
    assert standings().rows[0].stale
    file.write_text(file.read_text() + "other = 1\n")
    assert standings().rows[0].stale
    assert not (folder / "ran").exists()


def test_the_commands_take_an_operation_in_another_folder(invoke, folder):
    assert invoke("new", "ops/scale.py").returncode == 0
    layer = ["--layer", "ops/scale.py:N=1000"]
    assert "N=1000, fp32" in invoke("sweep", *layer, "--trials", 1).stdout
    assert "#define THREADS 256" in invoke("generate", *layer).stdout
    assert invoke("export", *layer, "--out", "tuned.cu").returncode == 0
    assert "scale_kernel" in (folder / "tuned.cu").read_text()


def test_errors_name_keywords():
    with pytest.raises(UserError, match="trials=") as error:
        kernellab.sweep(tiny, trials=-1)
    assert "--" not in str(error.value)
    with pytest.raises(UserError, match="it needs precision='tf32', "):
        kernellab.generate("conv2", "tensor_cores")


ADD = """__global__ void add(float* c, const float* a, double factor, int n) {
  const int i = blockIdx.x * THREADS + threadIdx.x;
  if (i < n && i < LIMIT) c[i] = factor * a[i];
}"""


def test_one_call_tunes_a_kernel_without_a_header(device):
    a = np.random.default_rng(0).standard_normal(300, dtype=np.float32)
    result = kernellab.tune(
        ADD, [np.zeros_like(a), a, 2.5, 300], [2.5 * a, None, None, None], device=device,
        grid="ceil_div(n, THREADS)", block="THREADS", params={"THREADS": [64], "LIMIT": [299, 300]},
    )  # fmt: skip
    assert dict(zip(result.trials["LIMIT"], result.trials["status"], strict=True)) == {
        299: "wrong",
        300: "ok",
    }
    assert result.ok


@pytest.mark.gpu
@pytest.mark.parametrize("key", ["peer", "cupy_peer"])
def test_a_sweep_has_the_peer_and_the_floor_and_its_winner_can_be_called(key):
    import cupy

    sizes, peer = {"N": 2**22}, {key: lambda x: 1e-9 * x}
    layer = operation(sizes=sizes, inputs=tiny.inputs, outputs=tiny.outputs, **peer)(tiny.function)
    result = kernellab.sweep(layer, kernel(UNARY, "y[i] = 1e-9f * x[i]"))
    assert result["peer_us"] and result["floor_us"]
    assert "<img" in result._repr_html_()
    x = np.random.default_rng(0).standard_normal(2**22, dtype=np.float32)
    np.testing.assert_allclose(kernellab.tuned_layer(layer)(cupy.asarray(x)).get(), 1e-9 * x, rtol=1e-6)
    assert kernellab.profile(layer).ok


def test_a_sweep_shows_its_prediction_and_a_new_process_reports_it(folder):
    kernellab.new("scale.py")
    assert "Predicted fastest" in kernellab.sweep("scale.py:N=1000", trials=2, device="emulator").text
    subprocess.run([sys.executable, "-m", "kernellab", "report"], check=True, capture_output=True)
    assert "predicted to take" in (folder / "report" / "report.md").read_text()
