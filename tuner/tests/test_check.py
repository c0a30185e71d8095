"""Kernels that are right on their layer and wrong elsewhere: `check` finds where, and names the cause."""

from itertools import islice

import pytest

from tuner import Status, check_variants
from tuner.checking.cases import awkward_cases
from tuner.tests.gallery import FOLDER, edited
from variants import Problem, load_variant
from variants.cards import HOPPER

LAYER = Problem.parse("conv:C=2,H=9,W=9,M=3,K=3", 2)
TINY = "conv:C=1,H=1,W=1,M=1,K=1"
IDEA = 'op = "conv"'

HIDDEN_FAULTS = {
    "many images": (
        "((b * C + c)",
        "((b % 128 * C + c)",
        f"{TINY} at batch 129",
        "B=129: it is right with B=2.",
    ),
    "many channels": ("c < C", "c < min(C, 12)", "conv:C=13,H=1,W=1,M=1,K=1 at", "Look at C=13:"),
    "many rows": (
        "top = i / W_out % H_out",
        "top = (char)(i / W_out % H_out)",
        "H=129,W=1",
        "Look at H=129:",
    ),
    "even filter": ("min(K, W - left)", "min(K - 1 + K % 2, W - left)", "K=2 at", 'add "K == 3" to'),
    "stride and padding": (
        "W_out * stride - pad",
        "W_out * stride - min(pad, stride)",
        "PAD=2 at",
        '"PAD == 0"',
    ),
    "flags": ("y[i] = relu", "y[i] = relu && has_bias", f"{TINY},RELU=1 at", "Look at RELU=1:"),
    "large inputs": (
        "fmaxf(sum, 0)",
        "fminf(fmaxf(sum, 0), 20)",
        "RELU=1",
        "Right on ordinary data, but not on",
    ),
    "small inputs": ("  y[i] =", "  sum += 2e-6f;\n  y[i] =", str(LAYER), "not on small inputs."),
}


def failures(judge, folder, edits, layer=LAYER):
    path, _ = edited(folder, edits, "general.cu")
    findings = check_variants(judge, layer, [load_variant(path)])
    return [finding for finding in findings if finding.verdict.status is not Status.OK]


def test_the_kernel_is_right_before_it_is_edited(judge, tmp_path):
    assert failures(judge, tmp_path, []) == []


@pytest.mark.parametrize("name", HIDDEN_FAULTS)
def test_hidden_fault_is_found_shrunk_and_blamed(judge, tmp_path, name):
    old, new, shape, says = HIDDEN_FAULTS[name]
    (failure,) = failures(judge, tmp_path, [(old, new)])
    assert shape in str(failure.problem)
    assert says in failure.verdict.message


def test_images_past_a_grid_that_stops_at_its_limit(emulator, tmp_path):
    edits = [
        ('["ceil_div(B * M * H_OUT * W_OUT, 32)"]', '["ceil_div(M * H_OUT * W_OUT, 32)", "min(B, 65535)"]')
    ]
    edits += [
        ("i >= B *", "i >= (blockIdx.y + 1) *"),
        ("int i = ", "int i = blockIdx.y * M * H_out * W_out + "),
    ]
    (failure,) = failures(emulator, tmp_path, edits)
    assert str(failure.problem) == f"{TINY} at batch 65537"
    assert "2 of 65,537 elements of y are wrong" in failure.verdict.message


def test_state_that_drifts_over_calls(judge, tmp_path):
    edits = [
        ("__global__", "__device__ int calls[999];\n__global__"),
        ("  y[i] =", "  sum += ++calls[i] > 4;\n  y[i] ="),
    ]
    (failure,) = failures(judge, tmp_path, edits)
    assert "Right in its first 4 calls, but not in call 5" in failure.verdict.message


def test_parameter_is_blamed_for_a_value_that_only_an_awkward_shape_got(judge, tmp_path, monkeypatch):
    monkeypatch.setattr("tuner.checking.check.THOROUGH", (1, 20))
    edits = [("[[launch]]", "[params]\nSKEW = [0, 1]\n[[launch]]"), ("  y[i] =", "  sum += SKEW;\n  y[i] =")]
    (failure,) = failures(judge, tmp_path, edits)
    assert "Look at SKEW=1: it is right with SKEW=0." in failure.verdict.message


@pytest.mark.parametrize(
    "condition",
    ["B % 6 == 0 and M % 48 == 0", "H == W and C == M", "H_OUT % 16 == 0", "K in [3, 4] and W >= 18"],
)
def test_drawn_shapes_meet_when_and_vary_every_size(tmp_path, condition):
    path, _ = edited(tmp_path, [(IDEA, f'{IDEA}\nwhen = ["{condition}"]')], "general.cu")
    variant, layer = load_variant(path), Problem.parse("conv:C=48,H=18,W=18,M=48,K=3", 6)
    cases = list(islice(awkward_cases(variant, layer, HOPPER, None), 20))
    assert cases == list(islice(awkward_cases(variant, layer, HOPPER, None), 20))
    assert len(set(cases)) == 20
    assert not any(variant.why_not(case.problem, HOPPER) for case in cases)
    for name in "BCHWM":
        sizes = [case.problem.shape[name] for case in cases]
        assert min(sizes) <= layer.shape[name] < max(sizes) / 2, name


def test_options_vary_independently():
    cases = islice(awkward_cases(load_variant(FOLDER / "general.cu"), LAYER, HOPPER, None), 20)
    shapes = [case.problem.shape for case in cases]
    assert len({(shape["BIAS"], shape["RELU"]) for shape in shapes}) == 4
    assert len({(shape["STRIDE"] > 1, shape["PAD"] > 0) for shape in shapes}) == 4
    assert {shape["K"] % 2 for shape in shapes} == {0, 1}


def test_a_constant_array_of_fixed_size_rules_out_larger_shapes(emulator, tmp_path):
    path, _ = edited(tmp_path, [("mask[WEIGHTS]", "mask[54]")], "tiled.cu")
    findings = list(check_variants(emulator, LAYER, [load_variant(path)], thorough=False))
    assert {finding.verdict.status for finding in findings} == {Status.OK}
