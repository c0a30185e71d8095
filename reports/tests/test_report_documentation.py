"""The numbers in the README and the docs are those of the recorded results."""

from dataclasses import replace
from pathlib import Path

import pytest

from experiments.recorded import recorded
from reports import documentation
from reports.documentation import EXCERPTS, FIGURE, outdated, update
from reports.evidence import Evidence
from variants import UserError


def test_the_docs_agree_with_the_records(monkeypatch):
    monkeypatch.setattr("variants.model.operations.OWN", {})  # other tests load edited copies of the examples
    assert outdated(Path(__file__).parents[2]) == [], "run `python -m reports.documentation`"


def test_only_the_marked_text_is_rewritten(tmp_path, monkeypatch):
    few = [r for r in recorded("final", "peer", "ceilings") if r.workload in ("", "conv1")]
    monkeypatch.setattr(documentation, "_evidence", lambda: Evidence(few, True))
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


def test_every_row_names_its_card(tmp_path, monkeypatch):
    of_first = [r for r in recorded("final", "peer", "stage", "ceilings") if r.gpu == "NVIDIA H200"]
    of_first = [r for r in of_first if r.workload in ("", "conv1", "lenet86")]
    of_second = [
        replace(r, gpu="NVIDIA X1", run=f"x{r.run}", time_us=r.time_us and 2 * r.time_us)
        for r in of_first
        if r.workload != "lenet86"
    ]
    monkeypatch.setattr(documentation, "_evidence", lambda: Evidence([*of_first, *of_second], True))
    names = ("headline", "lab-layers", "direct", "tensor-cores", "networks")
    (readme := tmp_path / "README.md").write_text(
        "".join(f"<!-- recorded: {n} --><!-- end -->" for n in names)
    )
    update(tmp_path)
    lines = [line for line in readme.read_text().splitlines() if line.startswith(("| conv1", "| lenet86"))]
    first, second = ([line for line in lines if f"| {card} |" in line] for card in ("H200", "X1"))
    assert sorted(first + second) == sorted(lines)
    assert len(second) == sum(line.startswith("| conv1") and "worst" not in line for line in first) > 6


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
