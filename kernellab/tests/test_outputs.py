"""No command overwrites a file that it reads, and an output replaces the old file only once it is whole."""

import json
import os
from pathlib import Path

import pytest

from kernellab.tests.test_commands import run  # noqa: F401
from variants import UserError, built_in_variants
from variants.files import write_output

NAIVE = next(variant for variant in built_in_variants("conv") if variant.name == "naive").path.read_text()
RESULT = {"invalidity": "correct", "measurements": [{"name": "time", "value": 1.0, "unit": "ms"}]}
SPACE = json.dumps({"results": [RESULT | {"configuration": {"A": a}} for a in (1, 2)]})


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("mine.cu", NAIVE, "export --layer conv1 --variant mine.cu --out mine.cu"),
        ("mine.cu", NAIVE, "export --layer conv1 --variant mine.cu --out link"),
        ("space.json", SPACE, "replay --space space.json --trials 2 --sampler random --t4 ./space.json"),
    ],
    ids=["export", "through a link", "replay"],
)
def test_input_is_not_overwritten(run, name, text, line):  # noqa: F811
    Path(name).write_text(text)
    Path("link").symlink_to(name)
    status, _, err = run(line)
    assert status == 2
    assert "is read by this command" in err or "is no unedited export" in err
    assert Path(name).read_text() == text


def test_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "out").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(UserError, match="No space left"):
        write_output(path, b"new")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out", "old")]


def test_replaced_file_keeps_its_mode_and_links(tmp_path):
    (path := tmp_path / "out").touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    write_output(link, b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o600, True)
