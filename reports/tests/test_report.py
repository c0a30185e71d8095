"""Whole reports, written to disk."""

import csv
import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from itertools import islice
from pathlib import Path

import pytest

import kernellab
from experiments.layers import find_problem
from experiments.recorded import recorded
from reports import write_report
from reports.figures import style
from reports.sections import search
from reports.tests import report_records as made_up
from tuner.results.freshness import Freshness
from tuner.results.standings import standings_of
from variants import UserError, load_variant

ROOT = Path(__file__).parents[2]
HEADLINE = "workload,batch,precision,gpu,variant,time_us,peer,peer_us,floor_us,rel_error,stale,dtype,layout"
MARKUP, FORMULA, ODD_CARD = "a_b<script>#1", "=1+1", r"$\oops$ <b>Card"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def own_variant(folder, name):
    path = folder / f"{name}.cu"
    path.write_text(load_variant("shared").path.read_text())
    return path


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """The report of a user who has no GPU, and one kernel of their own that the emulator has judged."""
    folder = tmp_path_factory.mktemp("shipped")
    mine = made_up.kernel(own_variant(folder, "mine"), None, kind="trial", gpu="emulator")
    return write_report(folder / "out", made_up.store(folder / "results", [mine]), everything=True)


def test_without_times_the_recorded_ones_are_shown_as_such(shipped):
    text = Page(shipped.files[0]).text
    assert shipped.is_recorded
    assert "recorded times that ship with kernellab" in text
    assert "Only the emulator has judged mine." in text
    assert "Managed memory has not been measured." in text
    assert recorded()[0].driver in text


def test_the_headline_has_each_recorded_problem_once(shipped):
    path = shipped.files[0].parent / "tables" / "headline.csv"
    keys = [(row["gpu"], int(row["batch"]), row["precision"]) for row in rows_of(path)]
    timed = [record for record in recorded("trial", "final", "stage", "model") if record.time_us]
    assert path.read_text().splitlines()[0] == HEADLINE
    problems = {(r.gpu, r.batch, r.precision, r.layer or r.workload) for r in timed}
    assert sorted(keys) == sorted(problem[:3] for problem in problems)


def test_every_figure_and_table_comes_in_all_its_formats(shipped):
    out = shipped.files[0].parent
    starts = {".svg": b"<?xml", ".pdf": b"%PDF", ".png": b"\x89PNG", ".tex": b"%", ".html": b"<!doctype"}
    assert all(path.read_bytes().startswith(starts.get(path.suffix, b"")) for path in shipped.files)
    figures = re.findall(r"\]\(figures/(.*)\.svg\)", (out / "report.md").read_text())
    assert sorted(path.name for path in (out / "figures").iterdir()) == sorted(
        f"{name}.{suffix}" for name in figures for suffix in ("svg", "pdf", "png")
    )
    for kind in ("ladder", "estimates", "search", "heat-map", "importance"):
        assert sum(name.startswith(kind) for name in figures) == 2
    assert {p.stem for p in out.glob("tables/*.csv")} == {p.stem for p in out.glob("tables/*.tex")}


def test_the_html_needs_nothing_beside_it(shipped):
    page = Page(shipped.files[0])
    assert {link[0] for link in page.links} == {"#", "d"}  # anchors and data
    assert not page.tags & {"script", "link"}


def test_names_stay_text(tmp_path):
    kernels = [("naive", 600), (own_variant(tmp_path, MARKUP), 300), (own_variant(tmp_path, FORMULA), 100)]
    records = [made_up.ceilings(), *(made_up.kernel(name, time_us) for name, time_us in kernels)]
    results = made_up.store(tmp_path / "results", [replace(record, gpu=ODD_CARD) for record in records])
    (notes := tmp_path / "mine.md").write_text('#panic("no") <img src=x> $a^$')
    written = write_report(out := tmp_path / "out", results, layer="conv1", notes=notes)

    page = Page(out / "report.html")
    assert not written.is_recorded
    assert all(text in page.text for text in (MARKUP, FORMULA, ODD_CARD, notes.read_text()))
    assert not page.tags & {"script", "b"}
    assert "x" not in page.links
    assert rows_of(out / "tables" / "headline.csv")[0]["variant"] == f"'{FORMULA}"
    assert not any(
        cell.startswith("=")
        for path in out.glob("tables/*.csv")
        for cell in re.split("[,\n]", path.read_text())
    )
    assert r"a\_b\textless{}script\textgreater{}\#1" in next(out.glob("tables/ladder*.tex")).read_text()
    assert "<script>" not in re.sub("`.*?`", "", (out / "report.md").read_text())
    assert all(re.fullmatch(r"[a-z0-9-]+\.[a-z]+", path.name) for path in written.files)


def test_of_many_searches_the_fastest_and_your_own_get_a_colour_each(tmp_path, monkeypatch):
    names = ["naive", "shared", "constant", "unrolled", "coarsened", "specialized", "persistent", "im2col"]
    kernels = enumerate([*names, own_variant(tmp_path, "mine")], start=1)
    records = [made_up.kernel(name, 100 * place, kind="trial") for place, name in kernels]
    canvases = []
    monkeypatch.setattr(style, "_save", canvases.append)
    list(islice(search.blocks(standings_of(records, made_up.CONV1, made_up.CARD, Freshness()), False), 2))
    (legend,) = canvases[0].legends
    assert [text.get_text() for text in legend.texts] == ["naive", "mine", *names[1:6], "2 others"]
    assert len({line.get_color() for line in legend.get_lines()}) == 8


def test_a_second_report_removes_only_its_own_leftovers(tmp_path):
    out = tmp_path / "out"
    fc7 = [made_up.kernel("naive", 100, find_problem("alexnet.fc7"))]
    write_report(out, made_up.store(tmp_path / "results", fc7))
    edited = next(out.glob("tables/ladder*fc7*.tex"))
    own = [out / "notes.md", out / "figures" / "photo.png", edited]
    for path in own:
        path.write_text("My own words")

    written = write_report(out, made_up.store(tmp_path / "results", [made_up.kernel("naive", 600)]))
    assert [path.read_text() for path in own] == ["My own words"] * 3
    assert set(out.rglob("[!.]*.*")) == {*written.files, *own}
    assert "My own words" in Page(out / "report.html").text


def test_the_same_records_give_the_same_files(tmp_path):
    records = [
        made_up.ceilings(),
        made_up.kernel("naive", 600),
        made_up.kernel("shared", 500),
        made_up.peer(900),
    ]
    first = write_report(tmp_path / "first", made_up.store(tmp_path / "a", records))
    second = write_report(tmp_path / "second", made_up.store(tmp_path / "b", records[::-1] * 2))
    assert [path.read_bytes() for path in first.files] == [path.read_bytes() for path in second.files]


def test_a_network_alone(tmp_path):
    records = [made_up.ceilings(), made_up.kernel("naive", 600), *made_up.lenet5_profile()]
    write_report(tmp_path, made_up.store(tmp_path / "results", records), net="lenet5")
    assert (tmp_path / "tables" / "headline.csv").read_text().splitlines()[1:] == [
        "lenet5,128,fp32,Test Card,whole,50,PyTorch,200,2,,false,float32,nchw"
    ]
    assert sorted(path.stem.partition("-")[0] for path in tmp_path.glob("figures/*.svg")) == [
        "amdahl",
        "parts",
    ]


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"layer": "conv11"}, "Did you mean conv1"),
        ({"net": "lenet"}, "Did you mean lenet5"),
        ({"notes": "absent.md"}, "Cannot read the notes"),
        ({"notes": "out/report.md"}, "not overwritten"),
        ({"out": "taken"}, "--out"),
    ],
)
def test_a_mistake_names_its_fix(tmp_path, monkeypatch, options, advice):
    monkeypatch.chdir(tmp_path)
    Path("taken").touch()
    Path("out").mkdir()
    Path("out/report.md").write_text("My own words")
    made_up.store(Path("results"), [made_up.transfer("pinned", kernel=1)])
    with pytest.raises(UserError, match=advice):
        write_report(**{"out": "out", "results": "results"} | options)


def test_a_tilde_in_the_folder_is_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    results = made_up.store(tmp_path / "results", [made_up.transfer("pinned", kernel=1)])
    kernellab.report("~/out", results=results)
    assert (tmp_path / "home/out/report.html").exists()


def test_the_report_libraries_load_only_for_a_report():
    code = (
        "import sys, reports, reports.estimates.questions; print({'matplotlib', 'typst'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"
