"""Which record speaks for a variant: finals, ties, failures and edits."""

import itertools

import pytest

from tuner import Record, Status
from tuner.results.freshness import Freshness
from tuner.results.records import about
from tuner.results.standings import standings_of
from tuner.tests.gallery import LAYER, edited
from variants import Config, Problem, load_variant, render

PROBLEM = Problem.parse(LAYER, 2)
_moments = itertools.count()


def record(variant, time_us, tile=None, kind="trial", gpu="card", **more):
    config = Config({"TILE": tile}) if tile else variant.first_values
    return Record(
        kind,
        gpu,
        arch=90,
        created=f"{next(_moments):09}",
        variant=variant.name,
        path="" if variant.is_built_in else str(variant.path),
        config=config,
        source_hash=render(variant, PROBLEM, config).digest,
        time_us=time_us,
        **about(PROBLEM),
        **more,
    )


def standings(*records):
    return standings_of(records, PROBLEM, "card", Freshness())


@pytest.fixture
def mine(tmp_path):
    return load_variant(edited(tmp_path)[0])


def test_final_outranks_a_lucky_trial_but_not_a_later_one(mine):
    records = [record(mine, 9, 8), record(mine, 11, 16)]
    records += [record(mine, 12, 8, "final", run="a"), record(mine, 10, 16, "final", run="a")]
    assert standings(*records).winner.record == records[3]
    assert standings(*records, later := record(mine, 9.5, 32)).winner.record == later


def test_code_that_was_wrong_once_keeps_no_time(mine):
    records = [record(mine, 1, 8), record(mine, 5, 16), record(mine, None, 8, "final", status=Status.WRONG)]
    assert standings(*records, record(mine, 1, 8)).winner.time_us == 5


def test_time_out_is_forgiven_if_the_code_passes_later(mine):
    late, passed = record(mine, None, status=Status.TIMEOUT), record(mine, 5)
    assert standings(late, passed).winner.time_us == 5
    assert standings(passed, late).winner is None


@pytest.mark.parametrize(
    ("time_us", "spread_us", "is_tie"), [(100.4, 0, True), (102, 5, True), (102, 1, False)]
)
def test_tie(mine, time_us, spread_us, is_tie):
    table = standings(
        record(mine, 100, spread_us=0), record(load_variant("naive"), time_us, spread_us=spread_us)
    )
    assert table.winner.record.variant == "plain"
    assert table.ties_with_winner(table.row("naive")) is is_tie


def test_other_cards_times_stay_out(mine):
    assert standings(record(mine, 1, gpu="other"), record(mine, 7)).winner.time_us == 7


def test_peer_counts_only_from_the_same_run(mine):
    peers = [
        Record("peer", "card", run=run, time_us=us, **about(PROBLEM)) for run, us in [("a", 3), ("b", 9)]
    ]
    table = standings(*peers, record(mine, 5, kind="final", run="b"))
    assert table.peer_beside(table.winner).time_us == 9


@pytest.mark.parametrize(
    ("edit", "is_stale"),
    [
        (("sum = 0;", "sum = 0.0f;"), True),
        (('"M", "B"]\n', '"M", "B + 1"]\n'), True),
        (("[8, 16, 32]", "[8, 16, 32]\nDEPTH = [1]"), True),
        (('op = "conv"', "op = conv"), True),
        (("[8, 16, 32]", "[4, 8, 16, 32]"), False),
        (("One thread", "Just one thread"), False),
    ],
    ids=["code", "launch", "new-parameter", "broken-header", "new-value", "idea"],
)
def test_edit_makes_records_stale(mine, tmp_path, edit, is_stale):
    before = record(mine, 1)
    edited(tmp_path, [edit])
    row = standings(before).row("plain")
    assert (row.stale, row.time_us) == ((True, None) if is_stale else (False, 1))


def test_edit_to_an_included_file_makes_records_stale(tmp_path):
    before = record(load_variant(edited(tmp_path, base="reduced.cu.j2")[0]), 1)
    assert not standings(before).winner.stale
    edited(tmp_path, [("offset /= 2", "offset >>= 1")], "reduced.cu.j2", "warp_sum.cuh")
    assert standings(before).winner.stale


def test_stale_time_loses_to_any_fresh_one(mine):
    records = record(mine, 1), record(load_variant("naive"), 99)
    mine.path.unlink()
    assert standings(*records).winner.record.variant == "naive"


def test_failures_of_earlier_code_are_not_held_against_the_mended_kernel(mine, tmp_path):
    wrong = record(mine, None, status=Status.WRONG)
    right = record(load_variant(edited(tmp_path, [("sum = 0;", "sum = 0.0f;")])[0]), 5)
    assert standings(wrong, right).row("plain").trials == [right]


def test_trials_of_an_edit_that_was_undone_are_left_out(mine, tmp_path):
    first = record(mine, 5)
    between = record(load_variant(edited(tmp_path, [("sum = 0;", "sum = 0.0f;")])[0]), 1)
    last = record(load_variant(edited(tmp_path)[0]), 6, 16)
    assert standings(first, between, last).row("plain").trials == [first, last]


def test_failure_on_the_emulator_is_not_hidden_by_a_stale_time(mine, tmp_path):
    timed = record(mine, 5)
    broken = load_variant(edited(tmp_path, [("sum = 0;", "sum = 1;")])[0])
    assert standings(timed, record(broken, None, gpu="emulator", status=Status.WRONG)).row("plain").is_failure
