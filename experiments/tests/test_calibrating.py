"""A made-up card, whose shared memory is three times as slow as the model's."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest

from experiments import calibrating
from experiments.predicting import card_for
from experiments.recorded import recorded
from tuner import Record, Status, Store, Verdict
from tuner.predict import predict
from tuner.predict.probes import probes
from tuner.verdict import Timing
from variants import Problem, UserError, render

SMALL = Problem.parse("relu:N=4096", 256)


def test_a_calibration_finds_what_is_slow_and_predictions_then_use_it(tmp_path, monkeypatch):
    store, ceilings = Store(tmp_path), replace(recorded("ceilings")[-1], gpu="Slow")
    store.append(ceilings)
    usual = card_for("", store)
    slow = replace(
        usual, constants=usual.constants | {"shared_wavefront": 3 * usual.constants["shared_wavefront"]}
    )
    kinds = "multiply_add", "shared_load", "shared_store"
    few = [(variant, SMALL, config) for variant, _, config in probes() if config.get("KIND") in kinds]
    monkeypatch.setattr(calibrating, "probes", lambda: few)
    judge = SimpleNamespace(
        name="Slow", card=SimpleNamespace(name="Slow", driver=ceilings.driver), arch=usual.arch,
        compiler="", depth=1, submit=ThreadPoolExecutor(1).submit,
        measure=lambda source: Verdict(Status.OK, timing=Timing.of([predict(source, slow).time_us])),
    )  # fmt: skip
    fit = calibrating.calibrate(judge, store).details
    assert fit["error_after"] < 0.2 < fit["error_before"]
    card, conflicting = card_for("slow", store), render(*few[0][:2], few[1][2].replace({"SPREAD": 32}))
    assert predict(conflicting, card).time_us == pytest.approx(predict(conflicting, slow).time_us, rel=0.1)
    assert "untested" in usual.caveat
    assert not card.caveat


def test_a_damaged_calibration_is_named():
    values = Record(
        "calibration", "Card", details={"error_factor": 1.2, "constants": {"float": "1"}}
    ).to_json()
    with pytest.raises(UserError, match="`details` cannot be"):
        Record.from_json(values, "line 1")
