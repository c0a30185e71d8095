import gzip
import json

import pytest

from tuner.search import Outcome, read_space, write_t4
from variants.errors import UserError
from variants.space import Config

OPEN_CACHE = """{
"device_name": "Test card",
"tune_params_keys": ["tile", "order"],
"tune_params": {"tile": [8, 16], "order": ["row", "column"]},
"objective": "time",
"cache": {
"8,row": {"tile": 8, "order": "row", "time": 1.5},
"8,column": {"tile": 8, "order": "column", "__error__": "CompilationFailedConfig"},
"16,row": {"tile": 16, "order": "row", "time": "RuntimeFailedConfig"},"""
CACHE = OPEN_CACHE.removesuffix(",") + "}\n}"
TIMES_US = {
    Config({"tile": 8, "order": "row"}): 1500,
    Config({"tile": 8, "order": "column"}): None,
    Config({"tile": 16, "order": "row"}): None,
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "space.json"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_space(path)

    return read


def t4(timeunit=None, **changes):
    entry = {"configuration": {"tile": 8}, "times": {}, "invalidity": "correct", "correctness": 1, **changes}
    return json.dumps({"metadata": {"timeunit": timeunit}, "results": [entry]})


@pytest.mark.parametrize(
    "content",
    [CACHE, OPEN_CACHE, "\ufeff" + OPEN_CACHE.replace("\n", "\r\n") + "\r\n", gzip.compress(CACHE.encode())],
    ids=["closed", "interrupted", "windows", "gzipped"],
)
def test_cache_files(read, content):
    measured = read(content)
    assert (measured.times_us, measured.gpu) == (TIMES_US, "Test card")
    assert list(measured.space.candidates) == list(TIMES_US)
    assert not measured.space.allows(Config({"tile": 16, "order": "column"}))


@pytest.mark.parametrize(
    ("content", "time_us"),
    [
        (t4("miliseconds", measurements=[{"name": "time", "value": 2, "unit": ""}]), 2000),
        (t4("seconds", measurements=[{"name": "watts", "value": 9}, {"name": "time", "value": 2}]), 2e6),
        (t4("seconds", measurements=[{"name": "time", "value": 2, "unit": "us"}]), 2),
        (t4(times={"compilation": 900, "runtimes": [1, 3]}), 2000),
        (t4(times={"compilation_time": 900, "runtimes": [1, 3]}), 2000),
        (t4(times={"runtimes": [1]}, invalidity="correctness"), None),
    ],
)
def test_t4_times(read, content, time_us):
    assert read(content).times_us == {Config({"tile": 8}): time_us}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not JSON"),
        (OPEN_CACHE[:-10], "not JSON.*line 9"),
        ("[1, 2]", "neither"),
        ('{"cache": 3}', "not laid out"),
        ('{"results": []}', "no configurations"),
        (b"\x89PNG", "not UTF-8"),
        (gzip.compress(CACHE.encode())[:-20], "damaged gzip"),
        (CACHE.replace('"tile": 16, ', ""), "lacks 'tile'"),
        (CACHE.replace("1.5", "-1"), "tile=8,order=row is -1"),
        (CACHE.replace("1.5", '"1,5"'), "not a positive number"),
        (t4("fortnights", times={"runtimes": [1]}), "fortnights"),
    ],
)
def test_bad_files_name_the_file_and_the_cause(read, content, cause):
    with pytest.raises(UserError, match=f"space.json.*{cause}"):
        read(content)


def test_a_missing_file(tmp_path):
    with pytest.raises(UserError, match=r"absent\.json: No such file"):
        read_space(tmp_path / "absent.json")


def test_the_size_limit_applies_after_decompression(read, monkeypatch):
    monkeypatch.setattr("tuner.search.measured.LARGEST_FILE", 1 << 20)
    with pytest.raises(UserError, match="limit of 1 MiB"):
        read(gzip.compress(CACHE.encode() + b" " * (1 << 20)))


@pytest.mark.parametrize("name", ["out.json", "out.json.gz"])
def test_written_t4_reads_back(tmp_path, name):
    write_t4(tmp_path / name, [Outcome(config, time) for config, time in TIMES_US.items()])
    assert read_space(tmp_path / name).times_us == TIMES_US


def test_t4_names_each_kind_of_failure(tmp_path):
    statuses = ["invalid", "compile-error", "wrong", "crash", "timeout"]
    write_t4(tmp_path / "out.json", [Outcome(Config({"A": s}), None, {"status": s}) for s in statuses])
    results = json.loads((tmp_path / "out.json").read_text())["results"]
    assert [r["invalidity"] for r in results] == [
        "constraints",
        "compile",
        "correctness",
        "runtime",
        "timeout",
    ]
    assert {r["correctness"] for r in results} == {0}


def test_both_formats_of_a_published_space_agree(test_data):
    cache = read_space(test_data / "spaces" / "convolution_A100.json.gz")
    assert len(cache.times_us) == 4362
    assert read_space(test_data / "spaces" / "convolution_A100_T4.json.gz").times_us == cache.times_us
