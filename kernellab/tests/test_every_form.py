"""The commands on groups, dilation, rectangular filters, 16 bits, channels last and an epilogue."""

import pytest

import kernellab

LAYER = "conv:C=4,H=9,W=11,M=6,K=2x3,STRIDE=2x1,PAD=0x2,DILATION=1x2,GROUPS=2,BIAS=1,RESIDUAL=1,GELU=1"
FORM = {"dtype": "bfloat16", "layout": "nhwc"}


@pytest.fixture(autouse=True)
def in_an_empty_folder_without_a_gpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tuner.judge.cards", tuple)


def test_sweep_validates_the_form_that_was_asked_for():
    (row,) = kernellab.sweep(LAYER, "general", batch=2, trials=1, **FORM).rows
    assert (row["layer"], row["status"]) == (f"{LAYER},DTYPE=bfloat16,LAYOUT=nhwc", "ok")
    assert 1e-4 < row["rel_error"] < 1e-2  # that of rounding to bfloat16


@pytest.mark.parametrize(
    ("form", "winner", "x"),
    [
        ({}, "grouped", "float x[32][256][28][28]"),
        ({"dtype": "float16", "layout": "nhwc"}, "grouped_mma", "__half x[32][28][28][256]"),
    ],
)
def test_bench_and_export_find_the_recorded_winner_of_each_form(form, winner, x):
    assert kernellab.bench("resnext.grouped", **form)["variant"] == winner
    source = kernellab.export("resnext.grouped", **form)["source"]
    assert f"Kernel:  {winner}\n" in source
    assert x in source
