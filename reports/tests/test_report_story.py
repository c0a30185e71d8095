"""What a report says of given records. The figures are not saved, which is most of a report's cost."""

import random
from dataclasses import replace

import pytest

from experiments.layers import find_problem
from reports import notes
from reports.document import Heading, Listing
from reports.documentation import EXCERPTS
from reports.evidence import MOST_FEATURED, Evidence, gather
from reports.figures import style
from reports.formats import latex, markdown, templates
from reports.importance import importances
from reports.sections import compose
from reports.summaries import ALEXNET_CONVS, family_rows
from reports.table import Column, Table
from reports.tests import report_records as made_up
from reports.tests.report_records import ceilings, kernel, peer
from tuner.results.records import about
from variants import Config, load_variant


@pytest.fixture(autouse=True)
def unsaved_figures(monkeypatch):
    monkeypatch.setattr(style, "_save", lambda canvas: {"svg": b""})


def story(records, text="", **narrowing):
    return compose(Evidence(records, is_recorded=False, **narrowing), None, notes.parse(text))


def table(document, start):
    return next(table for table in document.tables if table.name.startswith(start))


def test_findings_come_from_the_records():
    records = [ceilings(), kernel("naive", 600), kernel("shared", 750), kernel("constant", 100), peer(400)]
    assert (
        "The fastest variant is `constant`, at 100 µs: 4.00× the speed of cuDNN, 6.00× the speed of `naive` "
        "and 50% of the floor. The largest step is from `shared` to `constant`, 7.50×. "
        "Some steps are slower: `shared` takes 25% longer than `naive`."
    ) in markdown.render(story(records))


def test_a_report_opens_with_its_main_figure_and_five_findings():
    swept = [kernel("naive", 5, find_problem(f"gemm:K={k},N=8"), "trial") for k in range(1, 5)]
    document = story([*swept, kernel("naive", 600), made_up.training("persistent", 3)])
    figure, findings = document.sections[0].blocks
    assert figure.name.startswith("ladder-conv1")
    assert [item.spans[0][:8] for item in findings.items] == [
        "conv1 at",
        *["gemm:K=4", "gemm:K=3", "gemm:K=2"],
        "Training",
    ]
    assert "gemm:K=1,N=8 at batch 1.**" in markdown.render(document).partition("## Further findings")[2]


def test_accuracy_on_tensor_cores_is_shown():
    details = {"correct": 871, "count": 1000, "kernels": []}
    run = made_up.record("inference", workload="lenet86", precision="tf32", variant="tuned", details=details)
    assert table(story([run]), "accuracy").cells == [
        ["lenet86", "tf32", "Test Card", "tuned", "1,000", "87.10"]
    ]


def test_the_ladder_marks_what_is_scaled_unswept_and_stale():
    baseline = replace(peer(1e6), kind="baseline", variant="C loop", message="timed at batch 39 and scaled")
    swept = [kernel("naive", 610, kind="trial"), kernel("naive", 600)]
    document = story([baseline, *swept, kernel("shared", 500), kernel("constant", 9, source_hash="old")])
    assert {row["variant"]: row["note"] for row in table(document, "ladder").rows} == {
        "C loop": "one CPU core; scaled",
        "naive": "",
        "shared": "winner; not swept",
        "constant": "stale; not swept",
    }
    assert table(document, "lab-layers-conv-variants").cells == [["conv1", "1,000", "600", "500†", "9.00†‡"]]
    assert "timed at batch 39 and scaled" in markdown.render(document)
    assert "1 result is stale" in markdown.render(document)


def test_stale_results_are_stale_in_the_headline():
    old = kernel("naive", 600, source_hash="old")
    stages = [
        made_up.stage("naive", 9, {"conv1": ("naive", 9)}, batch=b, kernels=[k])
        for b, k in ((1, old), (2, kernel("naive", 1)))
    ]
    assert [row["stale"] for row in table(story([old, *stages]), "headline").rows] == [True, True, False]


def test_cards_never_mix():
    first = [ceilings(), kernel("naive", 600), peer(300)]
    document = story([*first, kernel("shared", 50, gpu="Other Card")])
    keys = ("gpu", "variant", "peer_us", "floor_us")
    assert [tuple(map(row.get, keys)) for row in table(document, "headline").rows] == [
        ("Other Card", "shared", None, None),
        ("Test Card", "naive", 300, pytest.approx(50.176)),
    ]
    assert "Card" in [column.title for column in table(document, "lab-layers").shown_columns]
    assert len({figure.name for figure in document.figures}) == len(document.figures)


def test_a_missing_section_names_its_command():
    text = markdown.render(story([kernel("naive", 600)]))
    for command in ("bench --layer conv1", "profile --layer conv1", "profile --net mlp", "train --net mlp"):
        assert f"`invoke {command}" in text
    unswept = story([kernel("naive", 600)], layer=find_problem("conv2"))
    assert "`invoke sweep --layer conv2 --batch 1000`" in markdown.render(unswept)


@pytest.mark.parametrize(("memory", "is_said"), [("pinned", True), ("managed", False)])
def test_managed_memory_is_unmeasured_until_it_has_a_record(memory, is_said):
    text = markdown.render(story([made_up.transfer(memory, upload=300, kernel=100, download=600)]))
    assert "the kernel is 10.0% of that" in text
    assert ("Managed memory has not been measured" in text) == is_said


def test_alexnet_gets_means_only_for_all_five():
    records = []
    for name, peer_us in zip(ALEXNET_CONVS, (10, 20, 40, 80, 160), strict=True):
        records += [kernel("naive", 10, find_problem(name)), peer(peer_us, find_problem(name))]
    assert family_rows(Evidence(records, False), "alexnet")[-1]["ratio"] == pytest.approx(4)
    assert len(family_rows(Evidence(records[2:], False), "alexnet")) == 4


def timed(problem, time_us, peer_us):
    """Made up for any shape and dtype. No such variant exists, so it is stale."""
    mine = made_up.record("final", **about(problem), variant="mine", time_us=time_us, run="final")
    return [mine, peer(peer_us, problem)]


def test_dtypes_are_ranked_apart_and_layouts_are_named():
    shape = "conv:C=8,H=9,W=9,M=8,K=1x7,GROUPS=8"
    records = [ceilings(), *timed(find_problem(shape, precision="fp16"), 10, 10)]
    for layer, layout, time_us in [(shape, "nchw", 40), (shape, "nhwc", 5), ("conv2", "nchw", 30)]:
        records += timed(find_problem(layer, dtype="float16", layout=layout), time_us, 20)
    document = story(records)
    keys = ("workload", "dtype", "layout", "time_us")
    assert [tuple(map(row.get, keys)) for row in table(document, "headline").rows] == [
        ("conv2", "float16", "nchw", 30),
        (shape, "float32", "nchw", 10),
        (shape, "float16", "nchw", 40),
        (shape, "float16", "nhwc", 5),
    ]
    text = markdown.render(document)
    assert "in fp16 with float16 tensors.** kernellab is faster on 1 of 3 problems" in text
    assert f"4.00× ({shape} at batch 1, nhwc, stale)" in text
    assert "| Tensors | Layout |" in text
    for named in (document.figures, document.tables):
        assert len({one.name for one in named}) == len(named)
    assert len(Evidence(records, False, layer=find_problem(shape)).featured) == 3


def test_the_summary_ends_with_the_worst_row_in_whichever_layout():
    records = []
    for name, peer_us in zip(ALEXNET_CONVS[1:], (8, 10, 20, 100), strict=True):
        for layout, time_us in (("nchw", 50), ("nhwc", 10)):
            records += timed(find_problem(name, 128, dtype="float16", layout=layout), time_us, peer_us)
    worst = EXCERPTS["headline"](Evidence(records, False)).rows[-1]
    assert (worst["workload"], worst["layout"], worst["ratio"]) == ("alexnet.conv2", "nchw", 0.16)


def test_what_the_user_swept_is_featured_the_latest_first():
    shapes = [f"gemm:K={k},N=8" for k in range(1, 10)]
    swept = [kernel("naive", 5, find_problem(shape), "trial") for shape in shapes]
    featured = [s.problem.workload for s in Evidence([kernel("naive", 600), *swept], False).featured]
    assert featured == ["conv1", *reversed(shapes)][:MOST_FEATURED]


def test_what_was_swept_for_a_network_gets_no_section():
    layers = ("lenet5.fc1", "gemm:K=400,N=120,BIAS=1,RELU=1", "relu:N=120")
    dense, fused, relu = (kernel("naive", 5, find_problem(layer), "trial") for layer in layers)
    assert len(Evidence([dense], False).featured) == 1
    document = story([dense, fused, relu])
    assert not document.figures
    assert len(table(document, "network-operations").rows) == 3


def test_training_is_shown_by_stage():
    document = story(
        [made_up.training("persistent", 3), made_up.training("cpu", 300, "CPU")], net="simple-cnn"
    )
    assert len(document.figures) == 1
    assert "An epoch takes 180 ms at the stage `persistent`" in markdown.render(document)
    assert [row["gpu"] for row in table(document, "training").rows] == ["CPU", "Test Card"]


@pytest.mark.parametrize(("gpu", "is_recorded"), [("CPU", True), ("Test Card", False)])
def test_training_on_the_cpu_does_not_displace_the_recorded_results(tmp_path, gpu, is_recorded):
    evidence = gather(made_up.store(tmp_path, [run := made_up.training("cpu", 300, gpu)]))
    assert evidence.is_recorded == is_recorded
    assert run in evidence.trainings


def test_each_rung_shows_its_change():
    text = markdown.render(story([kernel("constant", 500)]))
    assert "\n+__constant__ real filters[WEIGHTS];\n" in text
    assert "size_t(tile.b) * C + c" not in text  # far from any change


def test_a_lesson_shows_the_included_code_that_its_parent_lacks():
    blocks = story([kernel("im2col", 500), kernel("implicit", 400)]).sections[-1].blocks
    code = [line for block in blocks if isinstance(block, Listing) for line in block.lines]
    lesson = blocks[blocks.index(Heading("implicit")) :]
    gather = (load_variant("implicit").path.parent / "window_gather.cuh").read_text().splitlines()
    assert any(isinstance(block, Listing) and block.lines == gather for block in lesson)
    assert sum("void tile_product(" in line for line in code) == 1


def test_notes_go_to_the_section_that_they_name():
    text = (
        "Loose words.\n## method\nOur `lab` is **cold**.\n- one\n  more\n- two\n# Outlook\n```\n# code\n```\n"
    )
    sections = {s.title: s for s in story([], text).sections}
    shown = {title: markdown.render(replace(story([]), sections=[s])) for title, s in sections.items()}
    assert shown["Method"].endswith("Our `lab` is **cold**.\n\n- one more\n- two\n")
    assert shown["Notes"].endswith("Loose words.\n\n### Outlook\n\n```\n# code\n```\n")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "Outlook\n=======\n~~~\n# code\n~~~",
            '<h3>Outlook</h3>\n<pre><span class="same"># code</span></pre>',
        ),
        (
            "+ one\n    - inner\n+ two",
            "<ul><li>one</li></ul>\n<ul><li>inner</li></ul>\n<ul><li>two</li></ul>",
        ),
        ("3) three\n4) four", "<p>3. three</p>\n<p>4. four</p>"),
        ("> B*C*H with __restrict__, [1](x)", "<p>B*C*H with __restrict__, [1](x)</p>"),
        ("<!-- hidden -->\n<div>kept</div>", "</h2>\n<p>&lt;div&gt;kept&lt;/div&gt;</p>"),
    ],
)
def test_notes_lose_no_words(text, shown):
    assert shown in templates.html(story([], text))


def test_notes_read_the_same_from_any_editor(tmp_path):
    def rendered(content):
        (tmp_path / "notes.md").write_bytes(content)
        return templates.html(compose(Evidence([], False), None, notes.read_notes(None, tmp_path)))

    plain = b"## Findings\n\nIt took\n5 \xc2\xb5s.\n\n```\nx\n```\n"
    assert "<p>It took 5 µs.</p>" in rendered(plain)
    assert rendered(b"\xef\xbb\xbf" + plain.replace(b"\n", b"\r\n")) == rendered(plain)
    assert rendered(notes.TEMPLATE.encode()) == rendered(b"")


def test_cells_cannot_break_out_of_a_table():
    awkward = Table("", "", [Column("name", "Name")], [{"name": "[a|b]\n_c_ & 5% \\"}])
    assert markdown.table(awkward).splitlines()[-1] == r"| \[a\|b\] \_c\_ &amp; 5% \\ |"
    assert r"{[}a\textbar{}b] \_c\_ \& 5\% \textbackslash{} \\" in latex.render(awkward).splitlines()


def test_importance_is_not_fooled_by_a_parameter_that_goes_along():
    draw, trials = random.Random(0), []
    for _ in range(80):
        strong, weak = draw.choice([1, 2, 4]), draw.choice([1, 2])
        follower = strong if draw.random() < 0.7 else draw.choice([1, 2, 4])
        config = Config({"FOLLOWER": follower, "WEAK": weak, "STRONG": strong, "FIXED": 1})
        trials.append(made_up.record("trial", config=config, time_us=100 / strong / weak**0.5))
    shares = importances(trials)
    assert list(shares) == ["STRONG", "WEAK", "FOLLOWER"]
    assert shares["FOLLOWER"] < 0.02
    assert sum(shares.values()) == pytest.approx(1)
    assert importances(trials[:5]) == importances([replace(t, time_us=1) for t in trials]) == {}
