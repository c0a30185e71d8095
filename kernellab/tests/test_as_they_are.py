"""Kernels as people have them: given to `tune`, from a practice site, or as a Python function."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kernellab
from kernellab import Tensor, UserError, operation
from tuner import Store
from variants.header.declarations import functions

torch = pytest.importorskip("torch")
EXAMPLES = Path(__file__).parents[2] / "examples"
MIXED = """
#include <vector>
#include <cuComplex.h>
#include <sizes.h>
#define BOTH __host__ __device__
struct Gain { char sign; double by; };
struct Log { std::vector<float> lines; };
__constant__ float offset[1];
BOTH float scaled(float x, Gain gain) { return x * gain.sign * gain.by; }
namespace lab {
template <int STEP> __global__ void __launch_bounds__(32)
columns(cuFloatComplex* y, float scratch[], const float* a, const bool* keep, const int* none, Gain gain) {
  const int row = threadIdx.x;
  scratch[row] = none ? 0 : a[row + ROWS * STEP];
  y[row] = make_cuFloatComplex(keep[row] ? scaled(scratch[row], gain) : 0, offset[0] * TWO);
}
}
int main() { Log log; printf("}"); lab::columns<1><<<1, 1>>>(0, 0, 0, 0, 0, {}); }
"""
SOLVE = """
constexpr int THREADS = 32;
__global__ void twice(const float* x, float* y, int n) {
  const int i = blockIdx.x * THREADS + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}
extern "C" void solve(const float* input, float* output, int n) {
  twice<<<(n + THREADS - 1) / THREADS, THREADS>>>(input, output, n);
}
"""
TWICE = """from kernellab import Tensor, operation
@operation(sizes={"N": 64}, inputs={"input": Tensor("N")}, outputs={"output": Tensor("N")})
def twice(input):
    return 2 * input
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("twice.py").write_text(TWICE)


@pytest.fixture(params=["emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def statuses(result, name):
    return dict(zip(result.trials[name], result.trials["status"], strict=True))


def test_tune_takes_a_file_with_host_code_and_every_kind_of_argument(device):
    Path("include").mkdir()
    Path("include/sizes.h").write_text("#define ROWS 8\n")
    Path("mixed.cu").write_text(MIXED)
    a = np.asfortranarray(np.random.default_rng(0).standard_normal((8, 3), np.float32))
    keep, gain = a[:, 0] > 0, np.array((-1, 2.5), [("sign", "i1"), ("by", "f8")])[()]
    args = [np.zeros(8, np.complex64), torch.zeros(8), a, keep, None, gain]
    result = kernellab.tune(
        "mixed.cu", args, {"y": -2.5 * a[:, 1] * keep + 6j}, kernel="columns<STEP>", grid=1, block=8,
        params={"STEP": [1, 2]}, constants={"offset": np.float32([3])}, device=device,
        compiler_options=["-O3", "-Iinclude", "-DTWO=2"],
    )  # fmt: skip
    assert statuses(result, "STEP") == {1: "ok", 2: "wrong"}


def test_verify_gets_the_arrays_as_they_were_given(device):
    code = "__global__ void fill(short* y) { y[threadIdx.x] = threadIdx.x == AT; }"
    result = kernellab.tune(
        code, [np.zeros((2, 3), np.int16, order="F")], verify=lambda y: y[1, 0] == 1, grid=1, block=6,
        params={"AT": [3, 1]}, device=device,
    )  # fmt: skip
    assert statuses(result, "AT") == {3: "wrong", 1: "ok"}


def test_a_report_suggests_no_command_for_an_operation_that_has_no_file():
    code, y = "__global__ void fill(float* y) { y[threadIdx.x] = 1; }", np.zeros(8, np.float32)
    kernellab.tune(code, [y], [y + 1], grid=1, block=8, device="emulator")
    report = kernellab.report()
    assert report["commands"] == []
    assert "--layer" not in Path("report/report.md").read_text()


def test_what_is_too_large_for_the_emulator_is_predicted_and_not_checked():
    code = "__global__ void k(float* y) { float s = *y; for (int i = 999; i--;) s *= s; if (s) *y = s; }"
    y = np.zeros(2, np.float32)
    result = kernellab.tune(code, [y], [y], grid=10**6, block=32, device="emulator")
    assert list(result.trials["status"]) == ["not-checked"]
    assert "limit is 1e+08" in result.text
    assert Store("results").read(["prediction"])


def test_a_mistake_is_named_in_the_terms_of_tune():
    y = np.zeros(2, np.float32)
    with pytest.raises(UserError, match=r"^`grid`.*SIZE"):
        kernellab.tune("__global__ void k(float* y) {}", [y], [y], grid="SIZE", block=1, device="emulator")


def test_parameters_are_read_in_any_style():
    code = (
        'extern "C" { namespace a::b { __global__ void k(Pair<int, 2> p, float *__restrict__ y, int) {} } }'
    )
    ((name, parameters),) = [(each.name, each.parameters) for each in functions(code)]
    assert (name, [each.name for each in parameters]) == ("a::b::k", ["p", "y", "argument_3"])


def test_a_solve_is_tuned_and_reported_with_no_header(device):
    Path("solution.cu").write_text(SOLVE)
    swept = kernellab.sweep("twice.py", "solution.cu", param="THREADS=64,2048", device=device)
    assert statuses(swept, "THREADS") == {64: "ok", 2048: "invalid"}
    assert "constexpr int THREADS = 64;" in swept.text
    if device == "emulator":
        kernellab.report(variant="solution.cu")
        assert "twice" in Path("report/report.md").read_text()


def test_names_that_do_not_match_are_both_listed():
    Path("solution.cu").write_text(SOLVE.replace("input", "A"))
    with pytest.raises(
        UserError, match=r'(?s)takes A, output, n, and twice.py has output, input, N.*"\?", "output"'
    ):
        kernellab.check("twice.py", "solution.cu", device="emulator")


def test_a_class_of_solves_is_graded_confined(tmp_path):
    opens = f'if (!fopen("{tmp_path}/twice.py", "r")) return;\n  twice<<<'
    for name, code in {
        "right": SOLVE,
        "edge": SOLVE.replace("if (i < n)", ""),
        "peeks": SOLVE.replace("twice<<<", opens),
    }.items():
        Path("class", name).mkdir(parents=True)
        Path("class", name, "a.cu").write_text(f'/* kernellab\nhost = "solve"\n*/{code}')
    rows = kernellab.grade("class", "twice.py", device="emulator")["results"]
    assert {row["submission"][:-5]: row["status"] for row in rows} == {
        "right": "ok",
        "edge": "crash",
        "peeks": "wrong",
    }


@operation(sizes={"N": 50}, inputs={"x": Tensor("N")}, outputs={"y": Tensor("N")}, scalars={"a": 1.5})
def scale(x, a):
    return a * x


def remembers(x, a, memory={}):  # noqa: B006
    return memory.setdefault(x.shape, a * x)


def overruns(x, a, y):
    import ctypes

    y.copy_(a * x)
    if y.is_cpu:
        ctypes.memset(y.data_ptr() + y.nbytes, 0, 4)
    else:
        import cupy

        cupy.cuda.runtime.memset(y.data_ptr() + y.nbytes, 0, 4)


def test_the_known_ways_of_fooling_a_benchmark_are_caught(device):
    cheats = {
        "Right at first": remembers,
        "overwrites x": lambda x, a: x.mul_(a),
        "elements of y are wrong": lambda x, a: (a * x.half()).float(),
        "default scalars": lambda x: 1.5 * x,
        "out of bounds": overruns,
        "raises ZeroDivisionError": lambda x: 1 // 0,
    }
    result = kernellab.check(scale, [lambda x, a: x * a, *cheats.values()], device=device)
    failures = [row["message"] for row in result["results"] if row["status"] != "ok"]
    assert [says in message for says, message in zip(cheats, failures, strict=True)] == [True] * len(cheats)
    assert "Races and stray reads are not looked for" in result.text


def test_a_functions_params_are_searched_and_its_results_can_be_reported(device):
    def chunked(x, a, CHUNK):
        return torch.cat([a * part for part in x.split(CHUNK)][:4])[: len(x)]

    swept = kernellab.sweep(scale, chunked, params={"CHUNK": [8, 32]}, device=device)
    assert statuses(swept, "CHUNK") == {8: "wrong", 32: "ok"}
    if device == "emulator":
        kernellab.report()
        text = Path("report/report.md").read_text()
        assert ("chunked" in text, "stale" in text) == (True, False)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = torch.nn.Linear(6, 5)

    def forward(self, x, power):
        return self.dense(x).relu() ** power


class ModelNew(Model):
    def forward(self, x, power):
        return (x @ self.dense.weight.T + self.dense.bias).clamp(0, getattr(self, "most", None)) ** power


def test_a_module_is_the_reference_of_another(device):
    inputs, capped = [torch.randn(4, 6), 2], ModelNew()
    capped.most = 20
    assert kernellab.compare(Model(), ModelNew(), inputs, sweep=device == "cuda", device=device).ok
    assert not kernellab.compare(Model(), capped, inputs, device=device).ok


def test_a_reference_keeps_the_examples_strides_and_masks():
    inputs = [torch.randn(4, 16).t(), torch.rand(16, 4) > 0.5]
    result = kernellab.compare(
        lambda x, keep: x * keep,
        lambda x, keep: x.as_strided((16, 4), (4, 1)) * keep,
        inputs,
        device="emulator",
    )
    assert "elements of output_1 are wrong" in result.text


@pytest.mark.gpu
def test_work_on_another_stream_is_caught():
    def elsewhere(x, a):
        y = torch.zeros_like(x)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(10**7)
            torch.mul(x, a, out=y)
        return y

    assert "another stream" in kernellab.check(scale, elsewhere).text


@pytest.mark.gpu
def test_a_sweep_for_energy_records_it_within_the_cards_power():
    swept = kernellab.sweep("conv1", "naive", trials=2, objective="energy", only=True)
    records = Store("results").read(["trial", "final"])
    assert all(30 < record.details["joules"] / record.time_us * 1e6 < 1200 for record in records)
    assert "The least energy" in swept.text


@pytest.mark.gpu
def test_the_triton_example_is_tuned():
    pytest.importorskip("triton")
    done = subprocess.run([sys.executable, EXAMPLES / "triton_rows.py"], capture_output=True, text=True)
    assert "with_triton takes" in done.stdout, done.stdout + done.stderr
