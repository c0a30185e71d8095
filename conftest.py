"""Fixtures and markers that every package's tests share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent

# The tests already run on every core. NumPy reads this on import, so the lab is imported only below.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_modifyitems(config, items):
    """Managed memory can hang a card, so nothing but `-m managed` selects it: not even `-m gpu`."""
    if config.option.markexpr.strip() != "managed":
        items[:] = [item for item in items if not item.get_closest_marker("managed")]


def pytest_runtest_setup(item):
    from tuner.devices.cuda.card import obstacle

    if item.get_closest_marker("gpu") and (reason := obstacle()):
        pytest.skip(reason)


@pytest.fixture(scope="session")
def test_data():
    """The folder of real data sets and measured spaces, which is not part of the project."""
    folder = os.environ.get("KERNELLAB_TEST_DATA")
    if not folder:
        pytest.skip("KERNELLAB_TEST_DATA is not set")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def emulator():
    from tuner import Judge

    with Judge("emulator") as judge:
        yield judge


@pytest.fixture(scope="session")
def gpu():
    """Tests that use it need the marker of the same name."""
    from tuner import Judge

    with Judge("cuda") as judge:
        yield judge


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def judge(request):
    """Each device in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def invoke(tmp_path):
    """Runs a command as a user would, in an empty folder. The GPU is hidden unless `gpu=True`."""

    def run(*arguments, gpu=False):
        environment = os.environ | ({} if gpu else {"CUDA_VISIBLE_DEVICES": ""})
        command = [sys.executable, "-m", "invoke", "--search-root", ROOT, *map(str, arguments)]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )

    return run
