"""`predict`, and what `sweep` predicts where it has no GPU."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import kernellab
from experiments import find_problem
from experiments.predicting import complete
from experiments.recorded import recorded
from experiments.winners import variant_choice
from reports.figures.warps import compared
from reports.own.code import diff
from reports.own.study import study_of
from reports.tests import report_records as made_up
from tuner import Store
from tuner.predict.cards import find_card
from variants import load_variant
from variants.cards import HOPPER
from variants.library import parent_of

EXAMPLES = Path(__file__).parents[2] / "examples"
TRANSPOSE = f"{EXAMPLES / 'transpose.py'}:M=2048,N=2048"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tiled(*changes):
    text = (EXAMPLES / "transpose" / "tiled.cu").read_text().replace("../", f"{EXAMPLES}/")
    for old, new in changes:
        text = text.replace(old, new)
    Path("mine.cu").write_text(text.replace('parent = "naive"\n', ""))
    return "mine.cu"


def test_json_and_what_is_stored(invoke):
    arguments = "--layer", "conv1", "--variant", "naive", "--config", "BLOCK_X=16,BLOCK_Y=16", "--gpu", "t4"
    answer = json.loads(invoke("predict", *arguments, "--json").stdout)
    (row,) = answer["results"]
    assert (row["variant"], row["config"]) == ("naive", {"BLOCK_X": 16, "BLOCK_Y": 16})
    assert row["counts"]["float_instructions"] == 1000 * 4 * 80 * 80 * 49 / 32
    assert row["low_us"] < row["time_us"] < row["high_us"]
    assert len(answer["caveat"]) > 100 and "untested on the Tesla T4" in answer["caveat"]
    text = kernellab.predict("conv1", "naive", config=row["config"], gpu="T4").text
    assert max(map(len, text.splitlines())) <= 100
    (record,) = Store("results").read()
    assert (record.kind, record.time_us, record.details["time_us"]) == ("prediction", None, row["time_us"])


def test_a_missing_column_of_padding_is_found():
    result = kernellab.predict(TRANSPOSE, tiled(("[TILE + 1]", "[TILE]")))
    assert "32-way bank conflict" in result.text
    assert "Nothing was measured" in result.text
    assert result.table.time_us[0] > 1.5 * kernellab.predict(TRANSPOSE, tiled()).table.time_us[0]


def test_the_pictures_of_a_warp_compare_the_same_array_or_say_that_they_do_not():
    kernels = {"naive": EXAMPLES / "transpose" / "naive.cu", "mine": tiled(("[TILE + 1]", "[TILE]"))}
    found = {name: kernellab.predict(TRANSPOSE, path)["results"][0] for name, path in kernels.items()}
    assert [(title, access["offsets"][1] - access["offsets"][0]) for title, access in compared(found)] == [
        ("naive writes y in global memory", 4 * 2048),
        ("mine writes y in global memory", 4),
        ("mine reads tile in shared memory, with no counterpart in the other kernel", 4 * 64),
    ]


def test_a_kernel_that_was_only_predicted_is_compared_on_the_card_that_has_its_baseline_too():
    path = tiled(("__global__", "#include <cstdint>\n__global__"))
    kernellab.predict(TRANSPOSE, path, gpu="T4")
    mine, naive = load_variant(path), load_variant(EXAMPLES / "transpose" / "naive.cu")
    complete(Store("results"), [mine, naive])
    kernellab.predict(TRANSPOSE, path, gpu="A100")
    (row,) = study_of(Path("results"), [mine], naive, "", "").rows(mine)
    assert row["predicted_gpu"] == "Tesla T4" and row["predicted_speedup"] > 1
    assert "+#include <cstdint>" in diff(mine, naive)


def test_a_parent_may_be_a_file_beside_its_child():
    Path("child.cu").write_text(Path(tiled()).read_text().replace("idea =", 'parent = "mine.cu"\nidea ='))
    assert parent_of(load_variant("child.cu")).path == Path("mine.cu").resolve()


def test_a_file_as_it_is_and_with_its_own_value_given_keep_a_prediction_each():
    path = EXAMPLES / "course" / "base" / "new-forward.cu"
    for param in ((), "TILE_WIDTH=16"):
        kernellab.predict("conv1", path, batch=100, param=param, config=param or "")
    assert [dict(record.config) for record in Store("results").read()] == [{}, {"TILE_WIDTH": 16}]


def test_a_sweep_with_no_gpu_ranks_apart_from_the_measured_times():
    padding = ("TILE = [64, 32]\nBLOCK_Y = [8, 4, 16, 2]", "TILE = [32]\nBLOCK_Y = [8]\nEXTRA = [0, 1]")
    result = kernellab.sweep(TRANSPOSE, tiled(padding, ("TILE + 1", "TILE + EXTRA")), device="emulator")
    assert [row["config"]["EXTRA"] for row in result["predictions"]] == [1, 0]
    assert result.ok
    assert [row["time_us"] for row in result["results"]] == [None]
    assert result.trials.sort_values("predicted_us")["EXTRA"].tolist() == [1, 0]
    assert "rgb(230 159 0" in result._repr_html_() and "Next: kernellab.report(variant=[" in result.text
    kernel, store = (load_variant("mine.cu"), find_problem(TRANSPOSE), HOPPER), Store("results")
    choice = variant_choice(*kernel, store.read())
    assert (choice.config["EXTRA"], choice.origin) == (1, "predicted")

    # After a calibration, only a configuration's new prediction counts.
    old = next(record for record in store.read(["prediction"]) if record.config == choice.config)
    again = replace(old, details={**old.details, "time_us": 1e9})
    assert variant_choice(*kernel, [*store.read(), again]).config["EXTRA"] == 0


def test_a_fault_at_the_real_size_fails():
    result = kernellab.predict(TRANSPOSE, tiled(("size_t(left + down) * M", "short((left + down) * M)")))
    assert (result.ok, result["results"][0]["status"]) == (False, "crash")
    assert "writes out of bounds" in result.text


def test_the_shared_wavefronts_of_a_tiled_kernel_are_those_of_nsight_compute():
    (record,) = (r for r in recorded("counters") if (r.workload, r.variant) == ("conv1", "persistent"))
    (row,) = kernellab.predict("conv1", "persistent", config=record.config)["results"]
    assert row["counts"]["shared_wavefronts"] == pytest.approx(record.details["shared_wavefronts"], rel=0.05)


@pytest.mark.parametrize(
    ("typed", "name"),
    [("a10", "NVIDIA A10"), ("RTX4090", "NVIDIA GeForce RTX 4090"), ("3060", "NVIDIA GeForce RTX 3060"),
     ("NVIDIA A100-SXM4-40GB", "NVIDIA A100"), ("l40s", "NVIDIA L40S"), (made_up.CARD, made_up.CARD),
     ("H100 PCIe", "NVIDIA H100 PCIe"), ("NVIDIA H100 80GB HBM3", "NVIDIA H100"),
     ("RTX 2080", "NVIDIA GeForce RTX 2080"), ("2080ti", "NVIDIA GeForce RTX 2080 Ti"),
     ("A100-SXM4-80GB", "NVIDIA A100 80GB")],
)  # fmt: skip
def test_a_card_is_found_by_what_people_call_it(typed, name):
    assert find_card(typed, [made_up.ceilings()]).name == name


@pytest.mark.parametrize("typed", ["RTX", "A1000", "-", "H100 NVL", "3080 Ti", "RTX 4090 Laptop", "A10G"])
def test_an_unknown_card(typed):
    with pytest.raises(kernellab.UserError, match=r"Choose from .*T4"):
        kernellab.predict("conv1", "naive", gpu=typed)


def test_a_course_file_is_counted_unchanged():
    (row,) = kernellab.predict("conv1", EXAMPLES / "course" / "base" / "new-forward.cu", batch=100)["results"]
    assert row["counts"]["float_instructions"] == 100 * 4 * 80 * 80 * 49 / 32
    assert "+=" in row["lines"][0]["text"]
    assert [f"{each['verb']} {each['array']}" for each in row["accesses"]] == [
        "reads x",
        "reads k",
        "writes y",
    ]


def test_a_host_functions_launches_add_up():
    text = """/* kernellab
op = "relu"
host = "solve"
args = ["y", "x"]
*/
__global__ void part(float* y, const float* x) { y[threadIdx.x] = fmaxf(x[threadIdx.x], 0); }
void solve(float* y, const float* x) {
  for (int i = 0; i < 50; ++i) part<<<1, 64>>>(y + 64 * i, x + 64 * i);
}"""
    result = kernellab.predict("relu:N=3200", text, batch=1)
    counts = result["results"][0]["counts"]
    assert (counts["launches"], counts["global_sectors"]) == (50, 2 * 3200 * 4 / 32)
    assert "part is launched 50 times" in result.text


def test_a_variant_that_the_card_cannot_run_is_refused():
    with pytest.raises(kernellab.UserError, match="wgmma does not apply"):
        kernellab.predict("conv1", "wgmma", precision="fp16", gpu="T4")
