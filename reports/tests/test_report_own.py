"""The report on a user's own kernels, and what notes may hold."""

import csv
import re
from pathlib import Path

import pytest
from PIL import Image

from experiments.layers import find_problem
from reports import write_report
from reports.tests import report_records as made_up
from tuner.results.records import about
from variants import Config, UserError, load_variant, render

LAYERS = [find_problem(name, 10_000) for name in ("conv1", "conv2")]
FILE = """#include "gpu-new-forward.h"
#define TILE {tile}
{body}
__host__ void GPUInterface::conv_forward_gpu(float* y, const float* x, const float* k, int B) {{}}
"""


def course_file(folder, tile=16, lines=0):
    Path(folder).mkdir(exist_ok=True)
    body = "\n".join(
        f"// {folder} line {number}{' and more' * 20 * (number % 5 == 0)}" for number in range(lines)
    )
    Path(folder, "new-forward.cu").write_text(FILE.format(tile=tile, body=body))
    return load_variant(f"{folder}/new-forward.cu")


def timed(variant, problem, time_us, kind="final", config=Config(), **fields):  # noqa: B008
    identity = {"variant": variant.name, "path": str(variant.path), "config": config}
    identity["source_hash"] = render(variant, problem, config).digest
    clocks = {"details": {"op_time_us": time_us + 10, "layer_time_us": 9 * time_us}} if time_us else {}
    values = {"time_us": time_us, "rel_error": 2e-7, "registers": 32, "run": kind, **clocks}
    return made_up.record(kind, **about(problem) | identity | values | fields)


def made_up_course():
    """A baseline and three long files, with all that a report can show."""
    files = [
        course_file(name, 8 + n, 300 * bool(n)) for n, name in enumerate(["base", "op_1", "op_2", "op_3"])
    ]
    records = [made_up.ceilings(), *(made_up.kernel("naive", 100, layer) for layer in LAYERS)]
    counters = {
        "dram_share": 0.1,
        "l1_share": 0.9,
        "issue_share": 0.5,
        "stalls": [["waiting at a barrier", 0.4]],
    }
    for file, times_us, precision in zip(
        files,
        [(3990, 7990), (1990, 3990), (990, 1990), (7990, 15990)],
        ["fp32", "fp32", "fp16", "fp32"],
        strict=True,
    ):
        for layer, time_us in zip(LAYERS, times_us, strict=True):
            layer = find_problem(layer.layer, layer.batch, precision)
            records += [
                timed(file, layer.at_batch(batch), time_us * batch / 1e4) for batch in (100, 1000, 10_000)
            ]
            records += [timed(file, layer, time_us * n, "trial", Config({"TILE": n})) for n in range(2, 12)]
            records.append(timed(file, layer, None, "counters", details=counters))
            records.append(
                timed(file, layer, None, "prediction", details={"time_us": time_us * 1.1, "limit": "L1"})
            )
        used = {
            key: records[-1].to_json()[key]
            for key in ("layer", "batch", "precision", "variant", "path", "source_hash")
        }
        details = {"correct": 8714, "count": 10_000, "kernels": [used | {"config": {}}]}
        records.append(made_up.record("inference", workload="lenet86", variant="tuned", details=details))
    return files, made_up.store(Path("results"), records)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_three_kernels_make_a_short_report_about_themselves():
    (baseline, *files), results = made_up_course()
    Path("mine.md").write_text("## op_2/new-forward.cu\nHalf of the bytes.")
    given = {"variants": files, "baseline": baseline, "title": "Milestone 3", "author": "Юлия"}
    written = write_report("out", results, notes="mine.md", **given)

    text, rows = (
        Path("out/report.md").read_text(),
        csv.DictReader(Path("out/tables/summed-op-times.csv").read_text().splitlines()),
    )
    assert [(row["variant"], row["sum_us"], row["speedup"]) for row in rows if row["batch"] == "10000"] == [
        ("base/new-forward", "12000", ""),
        ("op_1/new-forward", "6000", "2"),
        ("op_2/new-forward", "3000", "4"),
        ("op_3/new-forward", "24000", "0.5"),
    ]
    assert len(re.findall(rb"/Type\s*/Page\b", Path("out/report.pdf").read_bytes())) in range(5, 11)
    assert text.startswith("# Milestone 3\n\nЮлия\n\nMeasured on the Test Card\n\n## Findings\n\n![op-times]")
    _, _, first, second, *_ = text.split("\n## ")
    assert all(
        part in first for part in ("-#define TILE 8", "+#define TILE 9", "87.14%", "2.00× its baseline's")
    )
    assert "Half of the bytes." in second
    assert "takes 200 µs of device time" in text
    assert not re.search(r"^> |invoke|naive", text, re.MULTILINE)
    assert "+// op_1 line 299" in Path("out/diffs/1-op-1-new-forward.diff").read_text()
    assert not written.warnings and not written.commands


def test_an_edited_file_keeps_no_time_and_no_accuracy():
    (baseline, *_), results = made_up_course()
    written = write_report(
        "out", results, layer="conv2", variants=[course_file("op_1", "8 + 8\nint more;")], baseline=baseline
    )
    text = Path("out/report.md").read_text()
    assert "`op_1/new-forward` is stale on conv2" in text
    assert not re.search("87.14|3,990|conv1", text)
    assert "invoke sweep --layer conv2 --batch 10000 --variant op_1/new-forward.cu --only" in written.commands


def test_files_of_one_name_are_told_apart_without_a_gpu():
    records = []
    for folder, error in (("a", 1e-7), ("b", 3e-7)):
        Path(folder).mkdir()
        Path(folder, "mine.cu").write_text(load_variant("shared").path.read_text())
        records.append(
            made_up.kernel(f"{folder}/mine.cu", None, kind="trial", gpu="emulator", rel_error=error)
        )
    files = [load_variant(f"{folder}/mine.cu") for folder in "ab"]
    write_report("out", made_up.store(Path("results"), records), variants=files)
    _, findings, first, second, _ = Path("out/report.md").read_text().split("\n## ")
    assert "![errors]" in findings
    assert first.startswith("a/mine") and "at most 1.0e-07" in first and "From `naive`" in first
    assert second.startswith("b/mine") and "at most 3.0e-07" in second


def test_predictions_alone_are_labelled():
    Path("mine.cu").write_text(load_variant("shared").path.read_text())
    records = [
        made_up.kernel(name, None, kind="prediction", rel_error=None, details={"time_us": us, "limit": "L1"})
        for name, us in (("naive", 600), ("mine.cu", 200))
    ]
    written = write_report("out", made_up.store(Path("results"), records), variants=[load_variant("mine.cu")])
    text = Path("out/report.md").read_text()
    assert "![predicted-times]" in text and "Summed" not in text and "error of" not in text
    assert (
        "not checked on conv1 at batch 1000; it is predicted to take 200 µs on the Test Card, 3.00×" in text
    )
    assert "invoke sweep --layer conv1 --batch 1000 --variant mine.cu --only" in written.commands


def test_notes_hold_pictures_and_tables():
    Path("lab").mkdir()
    Image.new("CMYK", (30, 20)).save("lab/my timeline.jpg")
    notes = "![A timeline](<my timeline.jpg>)\n\n| Tile | µs |\n| --- | --: |\n| 8 | 5 |\n\n"
    Path("lab/notes.md").write_text(notes + "![web](https://example.com/a.png) \U00030000 שלום")
    written = write_report("out", "results", notes="lab/notes.md", variants=[course_file("op_1")])
    text = Path("out/report.md").read_text()
    assert Image.open(
        Path("out", re.search(r"\((figures/.*)\)\n\n\*Figure 1. A timeline", text)[1])
    ).size == (30, 20)
    assert "| Tile | µs |\n| --- | ---: |\n| 8 | 5 |" in text
    assert b"/DCTDecode" in Path("out/report.pdf").read_bytes()
    fonts, web = written.warnings
    assert "\U00030000" in fonts and "ש" not in fonts and "example.com" in web


@pytest.mark.parametrize(
    ("name", "advice"), [("absent.png", "Cannot read"), ("notes.md", "is not a picture")]
)
def test_a_picture_that_cannot_be_shown_is_named(name, advice):
    Path("notes.md").write_text(f"![x]({name})")
    with pytest.raises(UserError, match=advice):
        write_report("out", "results", notes="notes.md", variants=[course_file("op_1")])
