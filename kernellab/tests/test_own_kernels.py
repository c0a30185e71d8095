"""The user's kernels in whole networks, and sweeps that leave ours out."""

import numpy as np
import pytest

import kernellab
from tuner import Store
from variants import UserError, load_variant
from variants.model.precision import PRECISIONS
from variants.starters import copy_variant


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda op, name="": copy_variant(load_variant("naive", op), tmp_path / f"{name or op}_mine.cu")


def test_each_operation_takes_its_variant(mine, test_data):
    files = {"data": test_data / "cifar-10", "count": 1, "stage": "naive"}
    result = kernellab.infer("lenet5", variant=[mine("pool"), mine("gemm")], **files)
    used = {row["part"]: row["variant"] for row in result["layers"]}
    assert [used[part] for part in ("conv1", "pool1", "pool2", "fc1", "fc3")] == [
        *("naive", "pool_mine", "pool_mine", "gemm_mine", "gemm_mine")
    ]
    (record,) = Store("results").read(["inference"])
    assert (record.details["correct"], record.details["count"]) == (result["correct"], 1)
    assert {kernel["variant"] for kernel in record.details["kernels"]} == {"pool_mine", "gemm_mine"}

    with pytest.raises(UserError, match="a_mine takes every layer that b_mine applies to"):
        kernellab.infer("lenet5", variant=[mine("pool", "a"), mine("pool", "b")], **files)
    with pytest.raises(UserError, match="this stage has no sigmoid"):
        kernellab.infer("lenet5", variant=mine("sigmoid"), **files)


def test_a_training_checks_a_backward_kernel(mine, test_data):
    path = mine("relu_grad")
    path.write_text(path.read_text().replace(">= 0", "< 0"))
    with pytest.raises(UserError, match=r"relu_grad_mine on .*: wrong"):
        kernellab.train("simple-cnn", variant=path, data=test_data / "mnist", count=1, stage="naive")


@pytest.mark.parametrize(("precision", "step"), [("tf32", 2**-10), ("fp16", 2**-10), ("bf16", 2**-7)])
def test_operands_are_rounded_to_the_nearest(precision, step):
    values = np.array([1 + 0.4 * step, -1 - 0.6 * step, 2 - 0.1 * step], np.float32)
    assert PRECISIONS[precision].as_operands(values).tolist() == [1, -1 - step, 2]


def test_tensor_cores_change_the_outputs_a_little(tmp_path, test_data):
    given = {"data": test_data / "cifar-10", "count": 2, "device": "cpu", "results": tmp_path}
    exact, rounded = (kernellab.infer("lenet5", precision=name, **given) for name in ("fp32", "tf32"))
    assert 1e-6 < np.abs(np.subtract(exact["probabilities"], rounded["probabilities"])).max() < 1e-2
    assert [record.precision for record in Store(tmp_path).read()] == ["tf32"]


def test_only_leaves_the_built_in_variants_out(mine):
    result = kernellab.sweep("conv1", mine("conv"), trials=1, only=True, device="emulator")
    assert list(result.table["variant"]) == ["conv_mine"]
    with pytest.raises(UserError, match="at least one"):
        kernellab.bench("conv1", only=True, device="emulator")


@pytest.mark.gpu
def test_from_a_sweep_to_a_report_on_a_card(mine, tmp_path):
    kernel, layer = mine("conv"), {"layer": "lenet5.conv1", "batch": 128}
    swept = kernellab.sweep(variant=kernel, trials=9, only=True, **layer)
    assert len(swept.trials) == 9
    assert "shared" not in list(swept.table["variant"])
    assert set(kernellab.profile(variant=kernel, memory="pinned", **layer).table["variant"]) == {"conv_mine"}
    stages = kernellab.profile(net="lenet5", batch=128, variant=[kernel, mine("pool")]).rows
    used = {row["variant"]: {part["variant"] for part in row["details"].get("parts", ())} for row in stages}
    assert used["naive"] == {"naive"}
    assert {"conv_mine", "pool_mine"} <= used["tuned"]
    pytest.importorskip("typst")
    kernellab.report(variant=kernel)
    text = (tmp_path / "report" / "report.md").read_text()
    assert all(part in text for part in ("Summed Op Times", "stage tuned", "Host to host"))
