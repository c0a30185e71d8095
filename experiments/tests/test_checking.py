"""What `check` and `sweep` say of all that they did not run."""

from experiments.checking import check_layer
from tuner import Status, Store
from tuner.sweep.recorder import Recorder
from tuner.sweep.trials import LiveTrials
from tuner.tests.gallery import edited
from variants import Config, Problem, load_variant

SHAPE = "conv:C=1,H=4,W=4,M=1,K=3"
ONLY_THIS_SHAPE = 'when = ["(C, H, W, M, K, STRIDE, PAD, BIAS, RELU) == (1, 4, 4, 1, 3, 1, 0, 0, 0)", "{}"]'


def general(folder, condition, *edits):
    when = ('op = "conv"', f'op = "conv"\n{ONLY_THIS_SHAPE.format(condition)}')
    return load_variant(edited(folder, [when, *edits], "general.cu")[0])


def checked(judge, variant, batch):
    check = check_layer(judge, Problem.parse(SHAPE, batch), [variant])
    return list(check.findings), "\n".join(check.notes)


def test_launch_limits_are_held_to_the_batch_that_is_not_run(emulator, tmp_path):
    grid = ('["ceil_div(B * M * H_OUT * W_OUT, 32)"]', '["ceil_div(B, 8)", "ceil_div(B, 1000)"]')
    (*right, refused), notes = checked(emulator, general(tmp_path, "B in [3, 10**8]", grid), 10**8)
    assert [(finding.problem.batch, finding.verdict.status) for finding in right] == [(3, Status.OK)]
    assert (refused.problem.batch, refused.verdict.status) == (10**8, Status.INVALID)
    assert "100,000 along y" in refused.verdict.message
    assert "batch 100000000 was not run" in notes


def test_array_past_2_to_the_31_elements_gets_a_warning(emulator, tmp_path):
    variant = general(tmp_path, "B in [3, 2**27, 2**28]")
    assert "2^31" not in checked(emulator, variant, 2**27)[1]
    assert "x has 4,294,967,296 elements, over 2^31" in checked(emulator, variant, 2**28)[1]
    trials = LiveTrials(Recorder(emulator, Store(tmp_path / "results")), Problem.parse(SHAPE, 2**28))
    stored = trials.start(variant, Config(), lambda: None).result().message
    assert "at batch 3: right." in stored
    assert f"at batch {2**28} was not run. Warning: x has" in stored


def test_says_that_no_other_shape_exists_and_which_values_it_left_out(emulator, tmp_path, monkeypatch):
    monkeypatch.setattr("tuner.checking.check.THOROUGH", (2, 20))
    variant = general(tmp_path, "B == 3", ("[[launch]]", "[params]\nU = [1, 2, 3]\n[[launch]]"))
    findings, notes = checked(emulator, variant, 3)
    (untried,) = {1, 2, 3} - {finding.config["U"] for finding in findings}
    assert "tried on no other shape" in notes
    assert f"not tried with U={untried}." in notes
    assert "was not run" not in notes
