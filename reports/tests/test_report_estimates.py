"""Estimates, against numbers worked out by hand."""

import math

import pytest
from pytest import approx

from experiments.predicting import complete
from kernellab import estimate
from reports.estimates.amdahl import steps_of
from reports.estimates.questions import what_if
from reports.estimates.rungs import rungs_of
from reports.evidence import Evidence
from reports.sections.rungs import flat_steps
from reports.tests import report_records as made_up
from reports.tests.report_records import kernel
from tuner import Store
from variants import Config, UserError, load_variant


def rungs(*records):
    evidence = Evidence([made_up.ceilings(), *records], is_recorded=False)
    (standings,) = evidence.standings
    return {rung.name: rung for rung in rungs_of(standings, evidence.predictions(standings))}


def predicted(name, time_us, **fields):
    return kernel(name, None, kind="prediction", details={"time_us": time_us}, **fields)


def steps(records):
    (profile,) = Evidence(records, is_recorded=False).profiles
    return {step.after.name: step for step in steps_of(profile)}


def test_an_estimate_is_the_ratio_of_two_predictions_and_knows_no_time():
    predictions = predicted("naive", 600), predicted("shared", 200)
    one, other = (
        rungs(kernel("naive", 700), kernel("shared", us), *predictions)["shared"] for us in (100, 900)
    )
    assert (one.estimated, other.estimated) == (3, 3)
    assert (one.measured, one.error, other.measured) == approx((7, 3 / 7 - 1, 7 / 9))


@pytest.mark.parametrize(
    "mismatch",
    [{"config": Config({"BLOCK_X": 8, "BLOCK_Y": 8})}, {"source_hash": "0" * 20}, {"gpu": "Tesla T4"}],
)
def test_a_prediction_of_other_code_or_another_card_is_no_estimate(mismatch):
    timed = kernel("naive", 700), kernel("shared", 350)
    shared = rungs(*timed, predicted("naive", 600), predicted("shared", 200, **mismatch))["shared"]
    assert (shared.prediction, shared.estimated, shared.measured) == ({}, None, 2)


def test_a_kernel_with_no_loads_in_its_header_is_predicted_for_the_report(tmp_path):
    text = load_variant("naive").path.read_text().replace("[loads]\nglobal = 2\n", "")
    (path := tmp_path / "mine.cu").write_text(text.replace("op =", 'parent = "naive"\nop =', 1))
    store = Store(tmp_path / "results")
    for record in (made_up.ceilings(), kernel("naive", 700), kernel(path, 350)):
        store.append(record)
    complete(store)
    found = rungs(*store.read())
    assert (found["mine"].estimated, found["mine"].measured) == (approx(1), 2)


@pytest.mark.parametrize(
    ("time_us", "issue", "l1_share", "facts"),
    [
        (700, 0.9, 0.8, ["1.00×", "8.0 and 9.6 instructions", "not the limit", "80% busy"]),
        (875, 0.9, 0.95, ["0.80×", "a second limit"]),
        (350, 0.9, 0.8, []),
        (700, 0.5, 0.8, []),
    ],
)
def test_a_flat_step_is_explained_only_by_a_limit_that_both_rungs_have(time_us, issue, l1_share, facts):
    def counted(name, limit, instructions):
        details = {"counts": {"warp_instructions": instructions}, "advice": ["2-way bank conflict"]}
        return kernel(name, None, kind="prediction", details=details | {"time_us": 1, "limit": limit})

    # The counters overrule a predicted limit, and only shared has any.
    predictions = counted("naive", "instruction issue", 25), counted("shared", "memory", 30)
    found = rungs(kernel("naive", 700), kernel("shared", time_us), *predictions)
    counters = kernel("shared", None, kind="counters", details={"issue_share": issue, "l1_share": l1_share})
    text = " ".join(flat_steps(list(found.values()), [counters], multiply_adds=100))
    assert all(fact in text for fact in facts) and bool(text) == bool(facts)


def test_each_kind_of_step_has_its_prediction():
    found = steps(made_up.lenet5_profile())
    tuned, graph, fused, whole = (found[name] for name in ("tuned", "graph", "fused", "whole"))
    assert (tuned.share, tuned.estimated, tuned.measured) == approx((460 / 500, 500 / (40 + 80), 4))
    assert (graph.target, graph.estimated, graph.limit) == ("gaps", approx(125 / 80), approx(125 / 80))
    assert (fused.target, fused.estimated, fused.limit) == ("conv1, pool1", approx(80 / 70), approx(80 / 50))
    assert fused.error == approx(75 / 70 - 1)
    assert (whole.estimated, whole.limit) == (approx(75 / 40), math.inf)


def test_faster_kernels_do_not_speed_up_the_hosts_launches():
    naive, tuned = (
        made_up.stage(name, 100, {"fc1": (name, us), "fc2": (name, us)})
        for name, us in (("naive", 45), ("tuned", 5))
    )
    assert steps([naive, tuned])["tuned"].estimated == approx(5)
    naive.details["queueing_us"] = tuned.details["queueing_us"] = 80
    assert steps([naive, tuned])["tuned"].estimated == approx(100 / 80)
    naive.details["queueing_us"] = tuned.details["queueing_us"] = 95  # longer than naive's kernels
    assert steps([naive, tuned])["tuned"].estimated == approx(1)


def test_fusing_into_a_first_graph_also_closes_the_gaps():
    fused = steps([record for record in made_up.lenet5_profile() if record.variant != "graph"])["fused"]
    assert (fused.target, fused.estimated) == ("conv1, pool1, gaps", approx(125 / 70))


def test_the_gaps_of_the_cpu_set_no_limit_to_the_card():
    parts = {"conv1": ("NumPy", 400), "fc1": ("NumPy", 500)}
    naive = made_up.stage("naive", 5, {"conv1": ("naive", 1), "fc1": ("naive", 3)})
    step = steps([made_up.stage("cpu", 1000, parts), naive])["naive"]
    assert (step.limit, step.estimated, step.measured) == (math.inf, approx(250), 200)


def test_one_kernel_for_another_is_no_prediction():
    stages = [made_up.stage(name, us, {"all": (name, us)}) for name, us in (("whole", 8), ("persistent", 2))]
    assert (steps(stages)["persistent"].estimated, steps(stages)["persistent"].measured) == (None, 4)


@pytest.fixture
def results(tmp_path):
    functions = {
        "fc1.activate": ("naive", 10),
        "fc1.calc_grads": ("naive", 30),
        "fc2.activate": ("naive", 60),
    }
    step = made_up.stage("naive", 100, functions, "mlp.step", 100)
    return made_up.store(tmp_path, [*made_up.lenet5_profile(batch=1), *made_up.lenet5_profile(), step])


@pytest.mark.parametrize(
    ("question", "stage", "estimated_us"),
    [
        (("lenet5", "conv2", 4), "fused", 45),
        (("lenet5", "conv1", 2), "graph", 70),
        (("lenet5", "conv2", 4, "naive"), "naive", 260),
        (("lenet5", "gaps", 3), "tuned", 95),
        (("lenet5", "conv2", 0.5, "graph", 1), "graph", 120),
        (("mlp", "fc1", 2), "naive", 80),
    ],
)
def test_what_if(results, question, stage, estimated_us):
    answer = what_if(results, *question)
    assert (answer.stage, answer.estimated_us) == (stage, approx(estimated_us))
    assert answer.overall_speedup == approx(answer.time_us / estimated_us)


def test_an_answer_in_words_and_in_json(results):
    words = estimate("lenet5", part="conv2", speedup=4, stage="graph", results=results).text
    assert all(fact in words for fact in ("batch 128", "50.0% is conv2", "1.60× overall", "more than 2.00×"))
    answer = estimate("lenet5", part="conv1+pool1+conv2+fc1", speedup=4, results=results)
    assert (answer["overall_speedup"], answer["limit"], answer["recorded"]) == (4, None, False)


@pytest.mark.parametrize(
    ("question", "advice"),
    [
        (("lenet5", "conv22", 2), "Did you mean conv2"),
        (("lenet5", "conv1", 2, "fused"), "no part 'conv1' at the stage fused"),
        (("lenet5", "conv2", 2, "tunde"), "Did you mean tuned"),
        (("lenet5", "conv2", 2, "", 7), "only at 1, 128"),
        (("lenet5", "conv2", 0), "--speedup"),
        (("lenet5", "conv2", math.nan), "--speedup"),
        (("resnet", "conv2", 2), "Unknown network"),
    ],
)
def test_a_question_that_has_no_answer(results, question, advice):
    with pytest.raises(UserError, match=advice):
        what_if(results, *question)
