"""What "right" means for a user's own operation: which inputs are tried, and how outputs are compared."""

import numpy as np
import pytest

import kernellab
from tuner import Status
from tuner.tests.gallery.mistaken import INTEGERS, UNDEFINED, WRONG
from tuner.tests.gallery.ordinary import ONE, ORDINARY
from tuner.tests.gallery.small_operations import each
from variants import render


def verdict_of(judge, case, name, folder):
    problem, variant = case.load(name, folder)
    return judge.check(render(variant, problem, arch=judge.arch), varied=True)


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_kernel_is_right(judge, name, tmp_path):
    verdict = verdict_of(judge, ORDINARY[name], name, tmp_path)
    assert verdict.status is Status.OK, verdict.message


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_kernel_is_caught_and_explained(judge, name, tmp_path):
    case, says = WRONG[name]
    verdict = verdict_of(judge, case, name, tmp_path)
    assert verdict.status is Status.WRONG
    assert says in verdict.message


@pytest.mark.parametrize("name", UNDEFINED)
def test_an_undefined_value_must_not_reach_a_result(emulator, name, tmp_path):
    case, says = UNDEFINED[name]
    verdict = verdict_of(emulator, case, name, tmp_path)
    assert verdict.status is Status.WRONG
    assert says in verdict.message


def test_a_sweep_tries_every_kind_of_input(judge, tmp_path):
    problem, variant = WRONG["maximum-from-zero"][0].load("swept", tmp_path)
    assert judge.measure(render(variant, problem, arch=judge.arch)).status is Status.WRONG


def test_a_term_with_a_tiny_scalar_cannot_be_left_out(judge, tmp_path):
    case = each(lambda x, rate: x - rate * x, "y[i] = x[i];", scalars={"rate": 1e-12})
    assert "not with rate=0.2" in verdict_of(judge, case, "tiny", tmp_path).message


def test_a_range_of_one_value_gives_only_that(judge, tmp_path):
    case = each(lambda x: x + 1, "y[i] = 1;", x=kernellab.Tensor("N", values=(0, 0)))
    assert verdict_of(judge, case, "zeros", tmp_path).status is Status.OK


def test_integer_scalars_and_those_that_when_fixes_stay(judge, tmp_path):
    case = each(
        lambda x, a, n: a * x + n, "y[i] = 2 * x[i] + 3;", scalars={"a": 2.0, "n": 3}, when=["a == 2"]
    )
    assert verdict_of(judge, case, "fixed", tmp_path).status is Status.OK


@pytest.mark.parametrize(
    ("case", "failures"),
    [
        (ORDINARY["last-argmax"], ["-infinity", "+infinity", "ties"]),
        (each(lambda x: x // 2, "y[i] = x[i] / 2;", x=INTEGERS, y=INTEGERS), ["negative integers"]),
        (each(lambda x: x, "y[i] = float(x[i]);", x=INTEGERS, y=INTEGERS), ["huge integers"]),
        (each(lambda x: x.sum(), "atomicAdd(y, x[i]);", y=ONE, clear=True), []),
    ],
)
def test_inputs_that_were_never_promised_give_notes(emulator, case, failures, tmp_path):
    problem, variant = case.load("probed", tmp_path)
    notes = [note.partition(", which")[0] for note in emulator.probe(render(variant, problem))]
    named = [next(kind for kind in failures if note.endswith(kind)) for note in notes]
    assert named[-1:] == failures[-1:]


WIDE, WHOLE = (10.0 ** np.linspace(-8, 4, 500)).astype(np.float32), np.arange(500, dtype=np.int32)


@pytest.mark.parametrize(
    ("c_type", "value", "x", "expected", "tolerance", "is_right"),
    [
        ("float", "2 * x[i]", WIDE, 2 * WIDE, None, True),
        ("float", "x[i] < 0.05f ? 0 : 2 * x[i]", WIDE, 2 * WIDE, None, False),
        ("int", "x[i] / 2", WHOLE, WHOLE / 2, None, False),
        ("int", "x[i] / 2", WHOLE, WHOLE / 2, 0.01, True),
        ("int", "x[i] * 10000000u", WHOLE, WHOLE * np.int64(10**7), None, False),
    ],
)
def test_tune_holds_a_kernel_to_the_answer_as_given(
    c_type, value, x, expected, tolerance, is_right, tmp_path
):
    code = f"__global__ void k({c_type}* y, const {c_type}* x) {{ int i = threadIdx.x; y[i] = {value}; }}"
    options = {"block": 500, "grid": 1, "tolerance": tolerance, "device": "emulator", "results": tmp_path}
    assert kernellab.tune(code, [np.zeros_like(x), x], {"y": expected}, **options).ok == is_right
