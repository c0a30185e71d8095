"""Every fault in the gallery is caught and explained, on the emulator and on a card."""

import re
import tomllib

import pytest

from tuner import Status, check_variants
from tuner.tests.gallery import FOLDER, LAYER, edited
from variants import Problem, load_variant, render

FAULTS = tomllib.loads((FOLDER / "faults.toml").read_text())
CASES = [
    pytest.param(device, name, marks=[pytest.mark.gpu] * (device == "gpu"), id=f"{device}-{name}")
    for device in ("emulator", "gpu")
    for name, fault in FAULTS.items()
    if fault.get(device) is not False
]


@pytest.mark.parametrize(("judge", "name"), CASES, indirect=["judge"])
def test_fault_is_caught_and_explained(judge, name, tmp_path):
    fault = FAULTS[name] | (FAULTS[name].get("gpu", {}) if judge.card else {})
    path, place = edited(tmp_path, fault["edits"], fault.get("base", "plain.cu"), fault.get("file"))
    problem = Problem.parse(fault.get("layer", LAYER), fault.get("batch", 2))

    findings = check_variants(judge, problem, [load_variant(path)])
    failure = next((finding for finding in findings if finding.verdict.status is not Status.OK), None)

    assert failure, "it passed"
    told = f"{failure.problem} {failure.config}: {failure.verdict.message}".replace(f"{tmp_path}/", "")
    told = re.sub(rf"{re.escape(place)}\b", "HERE", told)
    assert failure.verdict.status == fault["status"], told
    for part in fault["says"]:
        assert part in told


def test_kernel_that_does_not_end(judge, tmp_path, monkeypatch):
    # A card is shared, so there it ends by itself, after about 4 s.
    spin = "for (long long start = clock64(); clock64() - start < 7000000000;) {}"
    endless = "for (volatile int i = 0; i < C; i = i % C) {}"
    loop = f"  if (b + m + h + w == 0) {spin if judge.card else endless}\n  float sum = 0;"
    path, _ = edited(tmp_path, [("  float sum = 0;", loop)])
    problem = Problem.parse(LAYER, 2)
    with monkeypatch.context() as patch:
        patch.setattr("tuner.judge.RUN_SECONDS", 1)
        (finding,) = check_variants(judge, problem, [load_variant(path)])
    assert finding.verdict.status is Status.TIMEOUT
    assert "a loop that never ends" in finding.verdict.message
    right = render(load_variant(FOLDER / "plain.cu"), problem, arch=judge.arch)
    assert judge.check(right).status is Status.OK


def test_compile_that_does_not_end(judge, tmp_path, monkeypatch):
    doubling = "".join(f"#define STEP{n + 1} STEP{n} STEP{n}\n" for n in range(22))
    edits = [
        ("#define y4d", f"#define STEP0 sum = sum * x[0] + 1;\n{doubling}#define y4d"),
        ("  float sum = 0;", "  float sum = 0; STEP22"),
    ]
    path, _ = edited(tmp_path, edits)
    monkeypatch.setattr("tuner.judge.COMPILE_SECONDS", 1)
    monkeypatch.setattr("tuner.judge._load", lambda: 1)
    verdict = judge.check(render(load_variant(path), Problem.parse(LAYER), arch=judge.arch))
    assert verdict.status is Status.TIMEOUT
    assert "Compiling did not end within 1 s" in verdict.message


@pytest.mark.parametrize("name", ["plain.cu", "tiled.cu", "copied.cu", "reduced.cu.j2"])
def test_kernel_is_right_before_it_is_edited(judge, name):
    findings = list(
        check_variants(judge, Problem.parse(LAYER, 2), [load_variant(FOLDER / name)], thorough=False)
    )
    assert len(findings) > 3
    assert [finding for finding in findings if finding.verdict.status is not Status.OK] == []
