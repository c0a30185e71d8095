"""The stand-in runtime holds host code to a card's rules: on waiting, on failed calls and on unset memory."""

import re
import subprocess
from pathlib import Path

import pytest

from tuner import Status
from tuner.compile import nvcc
from tuner.programs.program import Program
from tuner.programs.running import emulate
from variants.cards import HOPPER

STREAMS, REFUSALS = (Path(__file__).with_name(name) for name in ("streams.cu", "refusals.cu"))
SCENARIOS = re.findall(r'scenario == "(.+)"', STREAMS.read_text())


@pytest.fixture(scope="module")
def streams():
    return STREAMS


@pytest.mark.parametrize("scenario", [name for name in SCENARIOS if name != "pageable"])
def test_a_missing_wait_is_a_race_with_both_lines(streams, scenario):
    lines = enumerate(STREAMS.read_text().splitlines(), start=1)
    marked = {number for number, line in lines if line.endswith(f"// {scenario}")}
    (fault,) = emulate(Program(streams, args=[scenario])).faults
    assert fault.status is Status.WRONG
    first_line = fault.message.partition("\n")[0]
    assert "That is a race" in first_line
    assert set(map(int, re.findall(r"streams.cu:(\d+)", first_line))) == marked


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_with_the_wait_it_passes(streams, scenario):
    outcome = emulate(Program(streams, args=[scenario, "mended"]))
    assert (outcome.status, outcome.faults, outcome.notes) == (0, [], [])


def test_the_stand_in_refuses_what_a_card_refused():
    outcome = emulate(Program(REFUSALS))
    assert outcome.output == REFUSALS.with_suffix(".txt").read_text()
    (number,) = [n for n, line in enumerate(REFUSALS.read_text().splitlines(), 1) if "cudaMemcpy2D" in line]
    assert any(
        f"refusals.cu:{number}: A CUDA call fails with cudaErrorInvalidPitch" in n for n in outcome.notes
    )


@pytest.mark.gpu
def test_a_card_refuses_the_same(gpu, tmp_path):
    if gpu.arch.number != 90:
        pytest.skip("The recorded answers are Hopper's")
    nvcc.link(list(nvcc.compile_objects([REFUSALS], tmp_path, HOPPER, False)), tmp_path / "program", False)
    assert (
        subprocess.check_output([tmp_path / "program"], text=True) == REFUSALS.with_suffix(".txt").read_text()
    )


COPIES = {
    "async": "cudaMemcpyAsync(few, device, 64, cudaMemcpyDeviceToHost)",
    "2d": "cudaMemcpy2D(few, 32, device, 32, 4, 2, cudaMemcpyDeviceToHost)",
    "2d-async": "cudaMemcpy2DAsync(device, 32, few + 1, 32, 4, 2, cudaMemcpyHostToDevice, 0)",
    "to-symbol": "cudaMemcpyToSymbol(symbol, few, sizeof symbol)",
    "from-symbol": "cudaMemcpyFromSymbolAsync(&few[2], symbol, 12)",
    "through-a-pointer": "float* p = few; cudaMemcpy(p, device, 64, cudaMemcpyDefault)",
}
UNSET = {
    "never-cleared": ("add<<<1, 4>>>(device); BACK", 1),
    "never-uploaded": ("rectify<<<1, 4>>>(device + 4, device); device += 4; BACK", 1),
    "cleared": ("cudaMemset(device, 0, 4); add<<<1, 4>>>(device); BACK", 0),
    "padding-stays-there": ("cudaMemset(device, 0, 16); rectify<<<1, 32>>>(device, device); BACK", 0),
    # Its stores are volatile, which keeps it on one core: several could watch more.
    "too-large-to-watch": ("char* big; cudaMalloc(&big, 52 << 20); sparse<<<208, 256>>>(big)", 1),
}


@pytest.fixture(scope="module")
def choices(tmp_path_factory):
    bodies = COPIES | {name: body for name, (body, _) in UNSET.items()}
    (source := tmp_path_factory.mktemp("choices") / "choices.cu").write_text(
        "#include <string>\n#define BACK cudaMemcpy(few, device, sizeof few, cudaMemcpyDeviceToHost)\n"
        "__constant__ float symbol[8];\n"
        "__global__ void add(float* sum) { atomicAdd(sum, 1); }\n"
        "__global__ void rectify(float* y, float* x) { y[threadIdx.x] = fmaxf(x[threadIdx.x], 0); }\n"
        "__global__ void sparse(volatile char* y) { y[(blockIdx.x * 256 + threadIdx.x) * 1024] = 1; }\n"
        "int main(int, char** words) { std::string c = words[1]; float few[4], *device; "
        "cudaMalloc(&device, 256);\n"
        + "".join(f'if (c == "{name}") {{ {body}; }}\n' for name, body in bodies.items())
        + "}\n"
    )
    return source


@pytest.mark.parametrize("name", COPIES)
def test_every_copy_knows_its_host_array(choices, name):
    (fault,) = emulate(Program(choices, args=[name])).faults
    assert re.search(
        rf"choices.cu:{8 + list(COPIES).index(name)}: .* has \d+ bytes, so \d+ go past", fault.message
    )


@pytest.mark.parametrize("name", UNSET)
def test_what_is_not_known_to_be_right_fails(choices, name):
    outcome = emulate(Program(choices, args=[name]))
    assert outcome.status == UNSET[name][1]
    for fault in outcome.faults:
        assert ("may have a race" if fault.status is Status.NOT_CHECKED else "never set") in fault.message


def test_a_callback_hides_no_missing_wait_and_managed_memory_starts_unset(tmp_path):
    (file := tmp_path / "callback.cu").write_text(
        """__global__ void add(int* sum) { ++*sum; }
        int main() {
          int *sum, copy;
          cudaMallocManaged(&sum, 8), *sum = 0;
          add<<<1, 1>>>(sum);
          cudaLaunchHostFunc(0, [](void*) {}, nullptr);
          copy = *(volatile int*)sum;
          add<<<1, 1>>>(sum + copy);
        }"""
    )
    outcome = emulate(Program(file))
    assert any("callback.cu:7: Host code accesses sum, while add" in note for note in outcome.notes)
    assert "never set" in outcome.faults[0].message
