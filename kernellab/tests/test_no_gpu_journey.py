"""With no GPU, `sweep`, `predict`, `export` and `report` tell one story of a user's kernel."""

from pathlib import Path

import pytest

import kernellab
from tuner import Store

GEMM = """/* kernellab
op = "gemm"
[params]
STEP = [1, 4]
[[launch]]
kernel = "product"
args = ["y", "x", "w", "B", "K", "N"]
block = [32, 8]
grid = ["ceil_div(N, 32)", "ceil_div(B, 8)"]
*/
#include "times.cuh"
__global__ void product(float* y, const float* x, const float* w, int B, int K, int N) {
  const int row = blockIdx.y * 8 + threadIdx.y, column = blockIdx.x * 32 + threadIdx.x;
  if (row >= B || column >= N) return;
  float sum = 0;
  for (int k = 0; k < K; k += STEP) sum += times(x + row * K + k, w + k * N + column);
  y[row * N + column] = sum;
}
"""
ONE_ROW_OF_BLOCKS = GEMM.replace('"ceil_div(B, 8)"', "1")
SMALL, LARGE = "gemm:K=64,N=64", "gemm:K=1024,N=1024"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("times.cuh").write_text(
        "__device__ float times(const float* a, const float* b) { return *a * *b; }\n"
    )


def sweep(text, layer, **options):
    Path("mine.cu").write_text(text)
    return kernellab.sweep(layer, "mine.cu", batch=512, only=True, device="emulator", **options)


def test_a_wrong_configuration_gets_no_time_before_or_after_the_sweep_that_finds_it():
    def predict():
        return kernellab.predict(SMALL, "mine.cu", batch=512, trials=2, results="my results")

    Path("mine.cu").write_text(GEMM)
    wrong, right = predict()["results"]
    assert (wrong["config"], right["config"]) == ({"STEP": 4}, {"STEP": 1})
    assert [text for number, text, _ in right["source"] if not number] == ["// times.cuh", "// mine.cu"]

    assert "results='my results')" in sweep(GEMM, SMALL, results="my results").text
    assert [(row["status"], bool(row["time_us"])) for row in predict()["results"]] == [
        ("ok", True),
        ("wrong", False),
    ]
    kernellab.report(variant="mine.cu", results="my results")
    assert "| STEP=1 |" in (text := Path("report/report.md").read_text().replace("`", ""))
    assert "| STEP=4 | ok" not in text


@pytest.mark.parametrize("layer", [SMALL, LARGE])
def test_a_kernel_that_is_right_on_a_few_rows_only_is_wrong(layer):
    result = sweep(ONE_ROW_OF_BLOCKS, layer, trials=1)
    assert not result.ok and "never written" in Store("results").read(["trial"])[0].message
    with pytest.raises(kernellab.UserError, match="not exported"):
        kernellab.export(layer, "mine.cu", batch=512, results="none")


@pytest.mark.parametrize("row", ["row", "row % 16"])
def test_a_kernel_that_is_written_for_the_layers_own_sizes_is_judged_on_those(row):
    text = GEMM.replace("k < K", "k < 1024").replace("[params]", 'when = ["B % 2 == 0"]\n[params]')
    assert sweep(text.replace("x + row", f"x + {row}"), LARGE, trials=1).ok == (row == "row")


def test_a_forward_kernel_is_reported_on_the_gradient_that_it_was_swept_on():
    kernellab.new("mine", op="conv", parent="naive")
    layer = "conv_grad_input:C=2,H=8,W=8,M=2,K=3"
    kernellab.sweep(layer, "mine.cu", batch=2, only=True, trials=1, device="emulator")
    kernellab.report(variant="mine.cu")
    assert f"`mine` is right on {layer}" in Path("report/report.md").read_text()


@pytest.mark.parametrize("layer", ["unet.up", "alexnet.conv3"])
def test_recorded_times_fit_the_screen_and_lead_to_their_own_report(layer):
    lines = kernellab.bench(layer, device="emulator").text.splitlines()
    assert len(lines) <= 32 and max(map(len, lines)) <= 100
    assert lines[-1] == f"Next: kernellab.report(layer='{layer}')"
