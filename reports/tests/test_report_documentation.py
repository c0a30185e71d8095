"""The numbers in the README and the docs are those of the recorded results."""

from pathlib import Path

import pytest

from reports.documentation import EXCERPTS, FIGURE, outdated, update
from variants import UserError


def test_the_docs_agree_with_the_records():
    assert outdated(Path(__file__).parents[2]) == [], "run `python -m reports.documentation`"


def test_only_the_marked_text_is_rewritten(tmp_path):
    marked = "".join(f"<!-- recorded: {name} -->\nby hand\n<!-- end -->\nBetween.\n" for name in EXCERPTS)
    (readme := tmp_path / "README.md").write_text(f"Before.\n{marked}")
    assert update(tmp_path) == [readme, tmp_path / FIGURE]
    text = readme.read_text()
    assert text.startswith("Before.\n")
    assert text.count("<!-- end -->\nBetween.\n") == len(EXCERPTS)
    assert "by hand" not in text
    assert outdated(tmp_path) == []

    readme.write_text(text.replace("| conv1 | 1,000 |", "| conv1 | 1,000 | 1", 1))
    (tmp_path / FIGURE).write_text("<svg/>")
    assert outdated(tmp_path) == [readme, tmp_path / FIGURE]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("<!-- recorded: cards -->\n<!-- end -->", "Did you mean card"),
        ("<!-- recorded: card -->\nMine.\n<!-- recorded: alexnet -->\n<!-- end -->", "has no end"),
    ],
)
def test_a_broken_marker_costs_no_text(tmp_path, text, advice):
    (tmp_path / "README.md").write_text(text)
    with pytest.raises(UserError, match=advice):
        update(tmp_path)
    assert (tmp_path / "README.md").read_text() == text
