"""A results folder loses nothing, and reads what earlier versions wrote."""

import codecs
import json
import resource
import shutil
from dataclasses import fields
from pathlib import Path

import pytest

from tuner import Record, Status, Store, Verdict
from tuner.results.freshness import Freshness
from tuner.results.records import outcome_of
from tuner.results.standings import all_standings
from tuner.results.store import write_records
from variants import Config, UserError

FORMAT_1 = Path(__file__).parent / "format-1"


def trial(tile):
    subject = {"layer": "gemm:K=4,N=4", "batch": 1, "precision": "fp32", "variant": "mine", "arch": 90}
    return Record("trial", "card", config=Config({"TILE": tile}), time_us=1.5, **subject)


def stored(folder, *tiles):
    """The records, and the file that they are in."""
    store = Store(folder)
    records = [store.append(trial(tile)) for tile in tiles]
    (path,) = folder.glob("*.jsonl")
    return records, path


def test_folder_in_format_1_is_read():
    records = Store(FORMAT_1).read()
    assert {r.kind for r in records} == {"ceilings", "trial", "final", "peer", "baseline", "transfer"}
    (standings,) = all_standings(records, Freshness())
    assert (str(standings.problem), standings.gpu) == ("conv1 at batch 1000", "NVIDIA H200")
    assert standings.winner.record.config == {"BLOCK_X": 8, "BLOCK_Y": 16}
    assert standings.winner.record.time_us == 618.912
    assert standings.peer_beside(standings.winner).time_us == 726.048
    assert standings.floor_us == pytest.approx(40.235, rel=1e-4)


def test_records_are_written_as_format_1_has_them():
    lines = (FORMAT_1 / "h200.jsonl").read_text().splitlines()
    assert [Record.from_json(json.loads(line), "").to_json() for line in lines] == list(
        map(json.loads, lines)
    )


def test_every_field_is_documented():
    page = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text()
    assert [field.name for field in fields(Record) if f"`{field.name}`" not in page] == []


def test_folders_merge_by_copying_and_a_copy_counts_once(tmp_path):
    (first, _), (second, path) = stored(tmp_path / "a", 1, 2), stored(tmp_path / "b", 3)
    shutil.copy(path, tmp_path / "a")
    shutil.copytree(tmp_path / "b", tmp_path / "a" / "from b")
    assert Store(tmp_path / "a").read() == first + second


def test_compressed_file_is_read_and_a_cut_one_refused(tmp_path):
    records, path = [trial(1), trial(2)], tmp_path / "old.jsonl.gz"
    write_records(path, records)
    assert Store(tmp_path).read() == records
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UserError, match=r"Cannot read .*old\.jsonl\.gz"):
        Store(tmp_path).read()


def test_last_record_may_be_cut_anywhere(tmp_path):
    records, path = stored(tmp_path, 1, 2)
    whole = path.read_bytes()
    for length in range(whole.index(b"\n"), len(whole) - 1):
        path.write_bytes(whole[:length])
        assert Store(tmp_path).read() == records[:1]
    later = Store(tmp_path).append(trial(3))
    assert Store(tmp_path).read() == [records[0], later]


@pytest.mark.parametrize("ending", [b"\r\n", b"\r", b" \n\n"])
def test_file_saved_by_an_editor(tmp_path, ending):
    records, path = stored(tmp_path, 1, 2)
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", ending))
    assert Store(tmp_path).read() == records


def test_full_disk_loses_nothing_and_leaves_no_half_line(tmp_path):
    store = Store(tmp_path)
    first = store.append(trial(1))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    room = next(tmp_path.glob("*.jsonl")).stat().st_size + 20
    with pytest.raises(UserError, match="What is stored there is safe"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            store.append(trial(2))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    third = store.append(trial(3))
    assert Store(tmp_path).read() == [first, third]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"format": 2}, "is a record in format 2, and this kernellab reads format 1. Upgrade"),
        ({"format": None}, "is not a kernellab record"),
        ({"time_us": "fast"}, "`time_us` cannot be 'fast'"),
        ({"time_us": -1}, "`time_us` cannot be -1"),
        ({"time_us": float("nan")}, "`time_us` cannot be nan"),
        ({"status": "fine"}, "`status` cannot be 'fine'"),
        ({"config": {"TILE": [1]}}, "`config` cannot be"),
        ({"kind": "stage", "details": {"parts": [{"name": 1}]}}, "at `$.details.parts[0].name`"),
        ({"batch": 0}, "`batch` is missing"),
        ({"kind": "ceilings", "details": {"memory_bytes": 1}}, "`details` cannot be"),
    ],
    ids=str,
)
def test_bad_record_is_refused_by_file_and_line(tmp_path, change, complaint):
    good = trial(1).to_json()
    (tmp_path / "other.jsonl").write_text(f"{json.dumps(good)}\n{json.dumps(good | change)}\n")
    with pytest.raises(UserError, match=r"other\.jsonl:2") as error:
        Store(tmp_path).read()
    assert complaint in str(error.value)


def test_damage_to_a_whole_line_is_not_passed_over(tmp_path):
    _, path = stored(tmp_path, 1, 2)
    path.write_text(path.read_text().removesuffix("}\n") + ",}\n")
    with pytest.raises(UserError, match=":2 is not JSON"):
        Store(tmp_path).read()


def test_null_and_a_field_from_a_later_version_are_ignored(tmp_path):
    record = trial(1)
    (tmp_path / "later.jsonl").write_text(json.dumps(record.to_json() | {"watts": 300, "message": None}))
    assert Store(tmp_path).read() == [record]


def test_peer_that_gives_nan_does_not_spoil_the_folder(tmp_path):
    Store(tmp_path).append(Record("peer", "card", **outcome_of(Verdict(Status.OK, rel_error=float("nan")))))
    assert [record.rel_error for record in Store(tmp_path).read()] == [None]
