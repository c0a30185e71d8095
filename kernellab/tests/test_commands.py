"""The commands, as a user without a GPU types them."""

import json
import shlex

import pytest

from kernellab.cli.commands import program
from tuner.tests.gallery import LAYER, edited
from variants import built_in_variants
from variants.model.operations import OPERATIONS


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs a command line in this process, which is quicker. Returns the exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tuner.judge.cards", tuple)

    def run_command(line):
        try:
            program.run(["kernellab", *shlex.split(line)])
        except SystemExit as stop:
            return stop.code, *capfd.readouterr()
        return 0, *capfd.readouterr()

    return run_command


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("swep", "no command swep. Did you mean sweep?"),
        ("sweep --trails 3", "no option --trails. Did you mean --trials?"),
        ("new --parnet", "no option --parnet. Did you mean --parent?"),
        ("sweep conv1", "'conv1' follows no option"),
        ("sweep --layer", "needed value"),
        ("export --layer conv1 --config BLOCK_X=8", "export has no option --config"),
        ("sweep --layer conv1 --dry", "sweep has no option --dry"),
        ("check", "Give a layer"),
        ("check --layer conv11", "Did you mean conv1?"),
        ("check --layer conv:C=1,H=5", "needs W, M, K"),
        ("check --layer conv1 --variant sharde", "Did you mean shared?"),
        ("check --layer conv1 --variant gone.cu", "There is no file gone.cu"),
        ("check --layer conv1 --batch 0", "--batch must be a whole number, at least 1"),
        ("check --layer conv1 --batch ten", "--batch must be a whole number"),
        ("check --layer conv1 --batch 100000", "too large for the emulator"),
        ("check --layer conv1 --device tpu", "Unknown device"),
        ("check --layer conv1 --arch sm_35", "sm_60 or newer"),
        ("check --layer conv1 --config BLOCK_X=8", "Give exactly one --variant"),
        ("sweep --layer conv1 --batch 1000000000", "too large for any card"),
        ("sweep --layer conv1 --batch 99999999999999999999", "too large"),
        ("sweep --layer conv1 --trials 0", "--trials must be"),
        ("sweep --layer conv1 --seconds nan", "--seconds must be"),
        ("sweep --layer conv1 --sampler tpf", "Did you mean tpe?"),
        ("sweep --layer conv1 --variant split_atomic", "does not apply to conv1"),
        ("sweep --layer conv1 --results /dev/null", "Give --results a folder"),
        ("bench --layer conv1 --batch 7", "no recording"),
        ("generate --layer conv1", "Give one variant"),
        ("generate --layer conv1 --variant naive --config BLOCK_X=7", "Choose from 16, 8"),
        ("generate --layer conv1 --variant naive --config BLOCK_X=64,BLOCK_Y=32", "it needs 32 <="),
        ("new mine --parent pipelined", "--op gemm"),
        ("new .cu", "Give the new variant a name"),
        ("replay", "Give --space FILE"),
        ("replay --space gone.json", "gone.json"),
    ],
    ids=lambda text: text[:60],
)
def test_mistake_gets_a_few_lines_and_status_2(run, line, complaint):
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert complaint in err
    assert len(err.splitlines()) <= 3


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("doctor", "NVRTC"),
        ("layers", "layers"),
        ("variants", "variants"),
        ("variants --layer gemm:K=8,N=8", "variants"),
        ("generate --layer conv1 --variant naive", "source_hash"),
        ("bench --layer conv1", "peer_us"),
    ],
)
def test_prints_text_or_exactly_one_json_object(run, line, key):
    status, out, _ = run(line)
    assert status == 0
    assert len(out.splitlines()) > 5
    assert key in json.loads(run(f"{line} --json")[1])


def test_generate_takes_a_configuration(run):
    out = run("generate --layer conv1 --batch 5 --variant naive --config 'BLOCK_Y = 4'")[1]
    assert out.startswith("#define BLOCK_X 16\n#define BLOCK_Y 4\n")
    assert "conv<<<dim3(400, 5, 1), dim3(16, 4, 1), 0>>>(y, x, w, bias, 5, 4, 1, 86, 86, 7);" in out


@pytest.mark.parametrize("op", OPERATIONS)
def test_new_suggests_a_command_that_applies(run, op):
    for parent in (variant for variant in built_in_variants(op) if variant.origin is variant):
        status, out, _ = run(f"new 'my {parent.name}' --parent {parent.name} --op {op}")
        assert status == 0
        assert run("generate " + out.splitlines()[-1].partition(" check ")[2])[0] == 0, out


def test_check_keeps_a_kernels_printf_out_of_its_json(run, tmp_path):
    printing = 'float sum = 1; if (b + m + h + w == 0) printf("Hello from TILE %d\\n", TILE);'
    edited(tmp_path, [("float sum = 0;", printing)])
    status, out, err = run(f"check --layer {LAYER} --variant plain.cu --json --sanitize")
    answer = json.loads(out)
    assert (status, answer["ok"]) == (1, False)
    (result,) = answer["results"]
    assert (result["variant"], result["config"], result["status"]) == ("plain", {"TILE": 8}, "wrong")
    assert "768 of 768 elements" in result["message"]
    assert "Hello from TILE 8" in err
    assert "compute-sanitizer needs a GPU" in answer["notes"][-1]


def test_sweep_fails_until_the_kernel_is_mended_and_then_forgets(run, tmp_path):
    line = f"sweep --layer {LAYER} --variant plain.cu --trials 1"
    edited(tmp_path, [("float sum = 0;", "float sum = 1;")])
    status, out, _ = run(line)
    assert (status, "768 of 768 elements" in out) == (1, True)
    edited(tmp_path)
    status, out, _ = run(line)
    assert (
        status,
        "wrong" in out,
        "One that is right for plain" in out or "Predicted fastest for plain" in out,
    ) == (0, False, True)


def test_odd_names_stay_text_beside_recorded_times(run, tmp_path):
    names = ["a_b<script>#1", "[red]x", "=1+1", ":smile: {0}"]
    for name in names:
        edited(tmp_path)[0].rename(f"{name}.cu")
    options = " ".join(shlex.join(["--variant", f"{name}.cu"]) for name in names)
    status, out, _ = run(f"sweep --layer conv1 --trials 1 {options}")
    assert status == 0
    for name in names:
        assert f"\n{name} " in out
    assert "recorded on the NVIDIA" in out.splitlines()[1]
    assert "none was measured here" in out


def test_replay_reads_what_sweep_writes(run):
    swept = json.loads(run("sweep --layer conv1 --variant naive --trials 4 --t4 naive.json --json")[1])
    (naive,) = [row for row in swept["results"] if row["variant"] == "naive"]
    assert (swept["recorded"], naive["trials"]) == (True, 4)
    replayed = json.loads(run("replay --space naive.json --trials 9 --json")[1])
    assert (len(replayed["tried"]), replayed["score"]) == (4, 1)
    assert "Tried 2 of 4" in run("replay --space naive.json --trials 2")[1]


def test_without_nvrtc(invoke, tmp_path, monkeypatch):
    (hiding := tmp_path / "hiding").mkdir()
    (hiding / "cuda.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(hiding))
    assert json.loads(invoke("doctor", "--json").stdout)["NVRTC"]["found"] is None
    done = invoke("sweep", "--layer", "conv1", "--variant", "shared", "--trials", 1)
    assert "NVRTC, CUDA's compiler, is not installed" in done.stderr
    assert not list(tmp_path.rglob("*.jsonl"))


def test_export_writes_a_file_and_overwrites_only_its_own(invoke, tmp_path):
    (tmp_path / "conv2.cu").write_text("mine")
    refused = invoke("export", "--layer", "conv2")
    assert (refused.returncode, (tmp_path / "conv2.cu").read_text()) == (2, "mine")
    (tmp_path / "conv2.cu").unlink()
    assert [invoke("export", "--layer", "conv2").returncode for _ in range(2)] == [0, 0]
    assert "conv2_run" in (tmp_path / "conv2.cu").read_text()


def test_a_precision_that_nothing_has_is_refused(invoke):
    done = invoke("check", "--layer", "pool2d:C=1,H=4,W=4,K=2", "--dtype", "float16", "--precision", "fp64")
    assert (done.returncode, "fp64" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_help_gives_defaults_and_leaves_out_what_belongs_to_invoke(run, invoke, tmp_path):
    _, overview, _ = run("--help")
    assert "grade" in overview
    assert "sudo" not in overview
    assert "By default conv." in " ".join(invoke("new", "--help").stdout.split())
    assert not list(tmp_path.glob("*.cu"))
    assert "grade FOLDER [OPTIONS]" in run("--help grade")[1]
