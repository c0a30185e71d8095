"""The emulator raises no false alarm, keeps modules apart, and leaves nothing behind."""

import gc
import tomllib
from pathlib import Path

import pytest

from tuner import Status
from tuner.devices.emulator import Emulator
from tuner.devices.program import Program
from tuner.tests.gallery import FOLDER, LAYER, edited
from tuner.validate.validator import Validator
from variants import Problem, load_variant, render

IDIOMS = tomllib.loads((FOLDER / "idioms.toml").read_text())
PROBLEM = Problem.parse(LAYER, 2)


@pytest.mark.parametrize("name", IDIOMS)
def test_idiom_passes(emulator, name, tmp_path):
    path, _ = edited(tmp_path, **IDIOMS[name])
    verdict = emulator.check(render(load_variant(path), PROBLEM))
    assert verdict.status is Status.OK, verdict.message


@pytest.fixture
def binary(emulator):
    return emulator.compile(render(load_variant(FOLDER / "tiled.cu"), PROBLEM))


def test_two_modules_of_one_binary_have_their_own_constant_memory(binary):
    rigs = [Validator(Emulator(), PROBLEM, seed) for seed in (1, 2)]
    programs = [Program(validator.device, binary) for validator in rigs]
    bound = [program.bind(validator.tensors) for program, validator in zip(programs, rigs, strict=True)]
    for program, buffers, validator in zip(programs, bound, rigs, strict=True):
        program.run(buffers)
        assert validator.verify(buffers, validator.first) < 1e-6


def test_libraries_and_buffers_do_not_pile_up(binary):
    def mappings_after(runs):
        for _ in range(runs):
            validator = Validator(Emulator(), PROBLEM)
            program = Program(validator.device, binary)
            program.run(program.bind(validator.tensors))
        gc.collect()
        return len(Path("/proc/self/maps").read_text().splitlines())

    at_first = mappings_after(2)
    assert mappings_after(30) < at_first + 30


@pytest.mark.parametrize(("condition", "status"), [("B > 0", Status.NOT_CHECKED), ("B < 0", Status.OK)])
def test_instruction_that_it_lacks_is_named_if_it_runs(emulator, tmp_path, condition, status):
    rare = f'float sum = 0; if ({condition}) asm("vmax2.s32.s32.s32 %0, %0, %0, %0;" : "+r"(C));'
    path, place = edited(tmp_path, [("float sum = 0;", rare)])
    verdict = emulator.check(render(load_variant(path), PROBLEM))
    assert verdict.status is status
    assert (f"vmax2.s32.s32.s32, at {tmp_path}/{place}" in verdict.message) == (status is Status.NOT_CHECKED)


def test_wild_call_does_not_affect_the_next_kernel(emulator, tmp_path):
    jump = "float sum = 0; ((void (*)())(size_t)B)();"
    path, place = edited(tmp_path, [("float sum = 0;", jump)])
    verdict = emulator.check(render(load_variant(path), PROBLEM))
    assert (verdict.status, f"{place} that is no function" in verdict.message) == (Status.CRASH, True)
    assert emulator.check(render(load_variant(FOLDER / "plain.cu"), PROBLEM)).status is Status.OK
