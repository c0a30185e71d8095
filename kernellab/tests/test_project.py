"""What the wheel holds, and the scripts beside it."""

import runpy
import shutil
import subprocess
import sys
import zipfile
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = ["variants", "tuner", "experiments", "reports", "kernellab"]


def source_files(package):
    files = (path for path in (ROOT / package).rglob("*") if path.is_file())
    return [path for path in files if not {"tests", "__pycache__"} & set(path.relative_to(ROOT).parts)]


@pytest.mark.skipif(not shutil.which("uv"), reason="uv is not installed")
def test_wheel_holds_every_source_file_and_no_test(tmp_path):
    subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    expected = {str(path.relative_to(ROOT)) for package in PACKAGES for path in source_files(package)}
    assert held == expected
    assert {"variants/conv/ladder/1_naive.cu", "tuner/devices/emulator/runtime/emulator.cpp"} <= held
    assert any(name.startswith("experiments/recorded/") and name.endswith(".jsonl.gz") for name in held)


def test_recording_gives_up_on_a_card_that_stays_busy(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setitem(sys.modules, "recording.architectures", Mock())  # it needs torchvision
    wait = runpy.run_path(str(ROOT / "benchmarks/recording/models.py"))["wait_until_quiet"]
    monkeypatch.setattr(torch, "zeros", Mock())
    monkeypatch.setitem(wait.__globals__, "time", Mock(monotonic=count(step=1e-4).__next__))
    wait()
    monkeypatch.setitem(wait.__globals__, "time", Mock(monotonic=count(step=0.05).__next__))
    with pytest.raises(TimeoutError, match="still busy after 60 s"):
        wait()
