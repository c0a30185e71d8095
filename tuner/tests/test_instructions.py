"""The emulator gives each instruction's result as a Hopper card does."""

import numpy as np
import pytest

from tuner.devices.cuda import open_gpu
from tuner.devices.cuda.card import cards
from tuner.devices.emulator import Emulator
from tuner.tests.instructions import ANSWERS, EXACT, FAMILIES, comparable, digest, probes, run
from tuner.tests.instructions.values import elements


@pytest.mark.parametrize("family", EXACT)
def test_emulator_gives_the_recorded_answers(family):
    recorded, each = set(ANSWERS.read_text().split()), probes(family)
    results = zip(each, run(Emulator(), each), strict=True)
    assert [probe.form for probe, result in results if digest(probe, result) not in recorded] == []


@pytest.mark.gpu
@pytest.mark.parametrize("family", FAMILIES)
def test_emulator_agrees_with_the_card(family):
    if (card := cards()[0]).arch.number != 90:
        pytest.skip("The forms are Hopper's")
    each, limits = probes(family), FAMILIES[family]
    for probe, ours, theirs in zip(each, run(Emulator(), each), run(open_gpu(card), each), strict=True):
        if family in EXACT:
            np.testing.assert_array_equal(comparable(probe, ours), comparable(probe, theirs), probe.form)
            continue
        with np.errstate(invalid="ignore"):
            got, expected = (elements(words, probe.results[0]).astype(float) for words in (ours, theirs))
        if probe.form.startswith(("sin", "cos")):
            is_bounded = ~(abs(elements(probe.operands[0], "f32")[0]) > limits["largest_angle"])
            got, expected = got[..., is_bounded], expected[..., is_bounded]
        np.testing.assert_allclose(got, expected, limits["relative"], limits["absolute"], err_msg=probe.form)
