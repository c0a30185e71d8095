"""What the wheel holds."""

import shutil
import subprocess
import zipfile
from pathlib import Path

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
