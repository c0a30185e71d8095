"""Other ways to install kernellab, and other systems."""

import json
import os
import subprocess
import sys

import pytest

from reports.document import missing
from tuner import Record, Store, installation

ROOT = installation.ROOT
WITHOUT_LINUX = """
import os, signal, sys
import matplotlib.pyplot, optuna, pandas, platformdirs, rich.console, subprocess, invoke  # as on Linux
sys.modules.update(dict.fromkeys(["fcntl", "resource", "cuda", "cupy"]))
del os.sched_getaffinity, os.killpg, signal.SIGKILL
sys.platform = "darwin"
from kernellab.cli.commands import program
for command in sys.argv[1:]:
    try:
        program.run(["kernellab", *command.split()])
    except SystemExit as stop:
        print(command, "exits with", stop.code)
"""
PIP, UV_PIP = "/env/bin/python -m pip", "--python /env/bin/python"
UV_RUN = "UV_PROJECT_ENVIRONMENT=.venv-cuda12 uv run --no-group cuda"
CUDA_12 = "'kernellab[cuda12,peers] @ file:///my%20lab'"


@pytest.mark.parametrize(
    ("way", "python", "command"),
    [
        ("clone", 13, f"{UV_RUN} --extra cuda12 --extra peers invoke sweep --layer conv1"),
        ("clone", 14, f"{UV_RUN} --python 3.13 --extra cuda12 --extra peers invoke sweep"),
        ("tool", 11, f"uv tool install --reinstall {CUDA_12}"),
        ("pip", 11, f"{PIP} uninstall -y cupy-cuda13x && {PIP} install {CUDA_12}"),
        ("pip", 14, f"uv tool install --python 3.13 {CUDA_12}"),
        ("uv", 11, f"uv pip uninstall {UV_PIP} cupy-cuda13x && uv pip install {UV_PIP} {CUDA_12}"),
    ],
)
def test_command_suits_the_installation_and_keeps_the_peers(monkeypatch, tmp_path, way, python, command):
    files = {
        ("kernellab", "INSTALLER"): "pip" if way == "pip" else "uv",
        ("kernellab", "direct_url.json"): json.dumps({"url": "file:///my%20lab", "dir_info": {}}),
        ("cupy-cuda13x", "METADATA"): "present",
        ("torch", "METADATA"): "present",
    }
    if way == "tool":
        (tmp_path / "uv-receipt.toml").touch()
    with monkeypatch.context() as patch:
        patch.setattr(installation, "_metadata", lambda *key: files.get(key, ""))
        patch.setattr(sys, "prefix", str(ROOT / ".venv" if way == "clone" else tmp_path))
        patch.setattr(sys, "executable", "/env/bin/python")
        patch.setattr(sys, "version_info", (3, python))
        patch.setattr(sys, "argv", ["invoke", "sweep", "--layer", "conv1"])
        printed = installation.install_command("cuda12")
    assert printed.startswith(command)


@pytest.mark.parametrize("program", ["invoke", "kernellab"])
def test_report_names_the_program_that_was_run(monkeypatch, program):
    monkeypatch.setattr(sys, "argv", [f"/env/bin/{program}"])
    assert f"{program} sweep" in missing("No times.", "sweep").spans


def test_without_linux_report_works_and_the_rest_says_what_is_needed(tmp_path):
    final = {"layer": "gemm:K=64,N=64", "batch": 1, "precision": "fp32", "variant": "naive", "time_us": 5.0}
    Store(tmp_path / "results").append(Record("final", "T4", arch=75, workload="gemm:K=64,N=64", **final))
    commands = [
        "report",
        "doctor",
        "variants",
        "generate --layer conv1 --variant naive",
        "check --layer conv1",
    ]
    # Windows' default encoding is not UTF-8, so every file must name its own.
    options = ["-X", "warn_default_encoding", "-W", "always::EncodingWarning"]
    done = subprocess.run(
        [sys.executable, *options, "-c", WITHOUT_LINUX, *commands],
        cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True, check=False,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "report" / "report.html").exists()
    assert [line for line in done.stdout.splitlines() if "exits" in line] == [f"{commands[-1]} exits with 2"]
    assert "WSL" in done.stdout and "WSL" in done.stderr
    ours = (line for line in done.stderr.splitlines() if line.startswith(str(ROOT)) and ".venv" not in line)
    assert list(ours) == []


@pytest.mark.parametrize("file", ["experiments/__init__.py", "reports.py", "reports/notes.txt"])
def test_own_package_that_hides_ours_is_named(tmp_path, file):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).touch()
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", "import kernellab"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert (
        (f"{file} hides kernellab's package" in done.stderr) == file.endswith(".py") == bool(done.returncode)
    )
