"""Fixtures and markers that every package's tests share."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def test_data():
    """The folder of real data sets and measured spaces, which is not part of the project."""
    folder = os.environ.get("KERNELLAB_TEST_DATA")
    if not folder:
        pytest.skip("KERNELLAB_TEST_DATA is not set")
    return Path(folder)
