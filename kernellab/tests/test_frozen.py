"""Frozen models: independent copies, which can be saved and loaded."""

import json
import subprocess
import sys
import warnings
import zipfile

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from kernellab import UserError, load  # noqa: E402
from kernellab.tests.test_following import Head, Keyframes  # noqa: E402
from kernellab.tests.test_fusion import Net  # noqa: E402
from kernellab.tests.test_optimize import assert_near, dense, inference, optimized, place  # noqa: E402, F401

IN_ANOTHER_PROCESS = """
import kernellab, torch
x, expected = torch.load("example.pt")
torch.testing.assert_close(kernellab.load("model.kl")(x)["y"], expected)
"""


def test_a_frozen_model_is_independent_and_refuses_changes(place):  # noqa: F811
    model, x = dense(place), torch.randn(3, 4, device=place)
    fast, expected = optimized(model, x, frozen=True), model(x)
    model.a.weight.mul_(2)
    with torch.enable_grad(), warnings.catch_warnings(action="error"):
        assert_near(fast.eval().to(place)(x), expected)
    with pytest.warns(UserWarning, match="differ"):
        assert_near(fast(x[:2]), expected[:2])
    assert list(fast.table["name"]) == ["a"]
    for change in (fast.train, fast.half, lambda: fast.load_state_dict({}), lambda: setattr(fast, "a", None)):
        with pytest.raises(UserError, match="cannot be changed"):
            change()


def test_a_model_with_state_in_python_is_not_frozen():
    with pytest.warns(UserWarning, match="changes its attributes"):
        fast = optimized(model := Keyframes(), torch.randn(3, 4), frozen=True)
    assert (fast.is_optimized, fast.frame, model.frame) == (False, 0, 0)


@pytest.mark.parametrize("frozen", [False, True])
def test_pooling_to_one_pixel_with_channels_last(frozen):
    model = torch.nn.Sequential(torch.nn.Conv2d(4, 4, 1), torch.nn.AdaptiveAvgPool2d(1))
    x = torch.randn(2, 4, 3, 3).to(memory_format=torch.channels_last)
    fast = optimized(model, x, frozen=frozen)
    assert fast.is_optimized
    assert_near(fast(x), model(x))


def test_the_wrapper_has_the_attributes_and_keys_of_the_model():
    fast = optimized(model := Head(), x := torch.randn(3, 4))
    assert list(fast.state_dict()) == list(model.state_dict())
    assert list(dict(fast.named_parameters())) == list(dict(model.named_parameters()))
    fast.load_state_dict(Head().state_dict())
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert_near(fast(x), model(x))
        assert_near(torch.compile(fast, backend="eager")(x), model(x))
    with pytest.warns(UserWarning, match="cannot record our kernels"):
        assert_near(torch.export.export(fast, (x,), strict=False).module()(x), model(x))
    fast.temperature = 4
    assert (fast.dense, model.temperature, fast.train().training, model.training) == (
        model.dense,
        4,
        True,
        True,
    )
    with pytest.raises(UserError, match="frozen=True"):
        fast.save("model.kl")


@pytest.mark.parametrize("frozen", [False, True])
def test_batch_sizes_may_be_named_ahead(frozen):
    fast = optimized(model := dense(), x := torch.randn(3, 4), batches=[2], frozen=frozen)
    with warnings.catch_warnings(action="error"):
        for batch in (2, 3):
            assert_near(fast(x[:batch].clone()), model(x[:batch]))


def test_a_saved_model_runs_in_another_process_and_a_bad_file_is_refused(place, tmp_path, monkeypatch):  # noqa: F811
    parts = {"a": nn.Linear(4, 4), "norm": nn.LayerNorm(4)}
    model = Net(lambda m, x: {"y": m.norm(m.a(x).relu()), "steps": 2}, **parts).to(place)
    fast = optimized(model, x := torch.randn(3, 4, device=place), frozen=True)
    fast.save(path := tmp_path / "model.kl")
    torch.save((x, fast(x)["y"]), "example.pt")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "empty"))
    subprocess.run([sys.executable, "-c", IN_ANOTHER_PROCESS], check=True)
    with pytest.raises(UserError, match="differ in shape"):
        load(path)(x[:2])

    with zipfile.ZipFile(path) as archive, zipfile.ZipFile("other.kl", "w") as other:
        about = json.loads(archive.read("about.json"))
        about["needs"]["card"] = "sm_75 with 40 multiprocessors"
        other.writestr("about.json", json.dumps(about))
        other.writestr("model.pickle", archive.read("model.pickle"))
    with pytest.raises(UserError, match="was made for the card sm_75"):
        load("other.kl")
    content = path.read_bytes()
    for damaged in (content[:-100], content[:5000] + bytes([content[5000] ^ 1]) + content[5001:], b""):
        path.write_bytes(damaged)
        with pytest.raises(UserError, match="is damaged"):
            load(path)
