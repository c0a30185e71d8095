"""The project's shape: which way imports go, and what the wheel holds."""

import ast
import graphlib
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


def imported_modules(path):
    """Inside functions too, but not those that only the type checker imports."""
    nodes = [ast.parse(path.read_text(encoding="utf-8"))]
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            nodes += ast.iter_child_nodes(node)


def imported_packages(path):
    return (name.partition(".")[0] for name in imported_modules(path))


MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in PACKAGES
    for path in source_files(package)
    if path.suffix == ".py"
}


def test_no_imports_go_in_a_circle():
    imports = {name: set(imported_modules(path)) for name, path in MODULES.items()}
    assert "experiments.transfers_gpu" in imports["experiments.transfers"]
    graphlib.TopologicalSorter(imports).prepare()  # raises, and names the circle


@pytest.mark.parametrize("package", PACKAGES)
def test_imports_go_one_way(package):
    forbidden = {*PACKAGES[PACKAGES.index(package) + 1 :], "tasks", "benchmarks"}
    if package == "variants":
        forbidden |= {"cupy", "cuda", "optuna"}
    modules = [path for path in source_files(package) if path.suffix == ".py"]
    assert modules
    assert [(path, name) for path in modules for name in imported_packages(path) if name in forbidden] == []


@pytest.mark.skipif(not shutil.which("uv"), reason="uv is not installed")
def test_wheel_holds_every_source_file_and_no_test(tmp_path):
    subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    expected = {str(path.relative_to(ROOT)) for package in PACKAGES for path in source_files(package)}
    assert held == expected
    assert {"variants/conv/ladder/1_naive.cu", "tuner/devices/emulator/runtime/emulator.cpp"} <= held
    assert any(name.startswith("experiments/recorded/") and name.endswith(".jsonl.gz") for name in held)
