"""Other people's cards and drivers, faked."""

import fcntl
import json
import os

import pytest

from kernellab.cli.commands import program
from tuner import Judge
from tuner.devices.cuda.card import cards, obstacle
from tuner.tests.fake_driver import machine as machine
from tuner.tests.gallery import edited
from variants import UserError, load_variant


@pytest.mark.parametrize(
    ("name", "driver", "cuda", "words"),
    [
        ("V100", 13, 13, ["CUDA 13.0 cannot compile for the V100", "cuda12"]),
        ("GTX 1080", 13, 13, ["sm_61", "cuda12"]),
        ("T4", 12, 13, ["550.54 is too old", "cuda12"]),
        ("RTX 5090", 13, 12, ["CUDA 12.6 cannot compile", "Use CUDA 13: `"]),
        ("RTX 5090", 12, 12, ["driver from 580"]),
        ("T4", 11, 12, ["525 or newer"]),
        ("K80", 12, 12, ["sm_37", "sm_60 or newer"]),
    ],
)
def test_card_that_cannot_be_served_gets_its_fix(machine, capsys, name, driver, cuda, words):
    machine(name, driver=driver, cuda=cuda)
    with pytest.raises(UserError) as refusal:
        Judge("cuda")
    program.run(["kernellab", "doctor"])
    for text in (str(refusal.value), capsys.readouterr().out):
        assert all(word in text for word in words)
    for device in (None, "emulator"):
        with Judge(device) as judge:
            assert judge.name == "emulator"


@pytest.mark.parametrize(
    ("name", "driver", "cuda"), [("V100", 13, 12), ("GTX 1080", 12, 12), ("T4", 13, 13), ("RTX 5090", 13, 13)]
)
def test_card_that_can_be_served(machine, name, driver, cuda):
    machine(name, driver=driver, cuda=cuda)
    assert obstacle() is None
    with Judge() as judge:
        assert judge.name == name


def test_old_card_does_not_hide_the_others(machine, capsys):
    machine("GTX 1080", "A100")
    with Judge(gpus=[1]) as judge:
        assert (judge.card.index, judge.name) == (1, "A100")
    with pytest.raises(UserError, match=r"(?s)GTX 1080.*CUDA_VISIBLE_DEVICES=1"):
        Judge()
    with pytest.raises(UserError, match="There is no GPU 2"):
        Judge(gpus=[2])
    program.run(["kernellab", "doctor"])
    assert "1: A100, sm_80, 16 GiB" in capsys.readouterr().out


@pytest.mark.parametrize(("options", "applies"), [([], False), (["--arch", "8.6"], True)])
def test_variants_answers_for_the_card_at_hand(machine, monkeypatch, capsys, tmp_path, options, applies):
    machine("T4")
    path, _ = edited(tmp_path, [("not BIAS", "ARCH >= 80")])
    monkeypatch.setattr("variants.library.variants_of", lambda op: [load_variant(path)])
    program.run(["kernellab", "variants", "--layer", "conv1", "--json", *options])
    (row,) = json.loads(capsys.readouterr().out)["variants"]
    assert (row["why_not"] is None) == applies


def test_each_mig_slice_has_a_lock_that_any_user_can_take_on_nfs(machine, monkeypatch, tmp_path):
    def as_on_nfs(descriptor, operation):
        assert fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDWR
        flock(descriptor, operation | fcntl.LOCK_NB)

    machine("A100", "A100")
    flock, (first, second) = fcntl.flock, cards()
    monkeypatch.setattr(fcntl, "flock", as_on_nfs)
    before = os.umask(0o077)
    try:
        with first.reserved(), second.reserved(), pytest.raises(BlockingIOError), first.reserved():
            pass
    finally:
        os.umask(before)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("*.lock")] == [0o666, 0o666]
