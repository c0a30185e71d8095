"""How this copy of kernellab was installed, so that messages name commands that work with it."""

import json
import shlex
import sys
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
EXTRAS = {"cuda13": "cupy-cuda13x", "cuda12": "cupy-cuda12x", "peers": "torch", "postgres": "psycopg"}
CUDA = {"cuda12", "cuda13"}
# Both builds of CuPy install the same files, so they must never share an environment.
RUN_CUDA_12 = "UV_PROJECT_ENVIRONMENT=.venv-cuda12 uv run --no-group cuda"
NEEDS_LINUX = "Compiling and running kernels needs Linux: use WSL on Windows, or a Colab notebook."


def program() -> str:
    """What the user types before a command. Only a clone has the tasks.py that invoke reads."""
    return "invoke" if (ROOT / "tasks.py").exists() and Path(sys.argv[0]).stem != "kernellab" else "kernellab"


def install_command(extra: str) -> str:
    """The shell command that adds this extra and keeps the others. One CUDA replaces the other."""
    present = {name for name, package in EXTRAS.items() if _metadata(package, "METADATA")}
    cuda = extra if extra in CUDA else max(present & CUDA, default="")
    replaced = sorted(present & CUDA - {cuda})
    extras = sorted({*present, extra} - {*replaced})
    has_old_torch = {"cuda12", "peers"} <= {*extras}
    python = (
        " --python 3.13" if has_old_torch and sys.version_info >= (3, 14) else ""
    )  # it has no newer wheels
    by_uv = _metadata("kernellab", "INSTALLER").strip() == "uv"
    if by_uv and Path(sys.prefix).parent == ROOT:
        options = "".join(f" --extra {name}" for name in extras if name != "cuda13")
        run = RUN_CUDA_12 if cuda == "cuda12" else "uv run"
        return f"{run}{python}{options} invoke {shlex.join(sys.argv[1:]) or 'doctor'}"
    # By its origin, since a package of this name on PyPI would not be ours.
    origin = json.loads(_metadata("kernellab", "direct_url.json") or "{}")
    url = origin.get("url", ROOT.as_uri())
    if "vcs_info" in origin:
        url = f"git+{url}@{origin['vcs_info']['commit_id']}"
    editable = "-e " if origin.get("dir_info", {}).get("editable", False) else ""
    wanted = editable + shlex.quote(f"kernellab[{','.join(extras)}] @ {url}")
    if (Path(sys.prefix) / "uv-receipt.toml").exists():
        return f"uv tool install --reinstall{python} {wanted}"
    if python:
        return f"uv tool install{python} {wanted}"
    wanted += " 'torch==2.7.*'" if has_old_torch else ""  # or pip downloads each newer one to try it
    executable = shlex.quote(sys.executable)
    pip = f"uv pip {{}} --python {executable}" if by_uv else f"{executable} -m pip {{}}"
    remove = pip.format("uninstall" if by_uv else "uninstall -y")
    return "".join(f"{remove} {EXTRAS[old]} && " for old in replaced) + f"{pip.format('install')} {wanted}"


def _metadata(package: str, file: str) -> str:
    return next((found.read_text(file) or "" for found in distributions(name=package)), "")
