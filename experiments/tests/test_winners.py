"""Which kernel a layer gets."""

from dataclasses import replace

from experiments import find_problem
from experiments.recorded import recorded, recorded_on
from experiments.winners import best_choice, starting_points
from tuner import Status
from variants import load_variant
from variants.cards import HOPPER
from variants.starters import copy_variant, write_own_operation

CARD = "NVIDIA H200"


def choice(layer, batch, own=(), **options):
    found = best_choice(find_problem(layer, batch), CARD, HOPPER, own, **options)
    return found.variant.name, found.origin


def as_own(layer, batch):
    return [replace(r, driver="mine") for r in recorded() if (r.workload, r.batch) == (layer, batch)]


def test_own_results_come_first_unless_a_recorded_batch_is_nearer():
    own = as_own("alexnet.fc7", 1)
    assert choice("alexnet.fc7", 1, own) == ("streaming", "results")
    assert choice("alexnet.fc7", 128, own) == ("overlapped", "recorded")


def test_a_winner_that_is_illegal_at_this_batch_gives_way_to_the_prior_not_to_a_slow_rung():
    variant, origin = choice("lenet86.fc1", 3)
    assert origin == "prior"
    assert variant not in ("naive", "coalesced", "shared")


def test_an_unswept_shape_gets_the_family_that_suits_it():
    few_channels = [(f"winograd_{kind}", "prior") for kind in ("1d", "registers", "stationary")]
    assert choice("conv:C=2,H=60,W=60,M=8,K=7", 500) in few_channels
    assert choice("conv:C=320,H=14,W=14,M=320,K=3,PAD=1", 1)[0].startswith(
        ("split", "sliced", "overlapped", "winograd")
    )
    assert choice("gemm:K=3000,N=3000", 1) == ("streaming", "prior")


def test_a_sweep_opens_with_the_promising_variants():
    problem = find_problem("conv:C=2,H=60,W=60,M=8,K=7", 500)
    variants = [load_variant(name) for name in ("naive", "winograd_1d")]
    first, opening = starting_points(variants, problem, CARD, HOPPER, ())
    assert [opening[variant] for variant in variants] == [0, 24]
    assert all(v.space(problem, HOPPER).allows(config) for v in variants for config in first[v])


def test_a_stale_winner_keeps_its_configuration():
    problem = find_problem("alexnet.fc7", 1)
    stale = [replace(r, source_hash=f"old {r.source_hash}") for r in as_own("alexnet.fc7", 1)]
    found = best_choice(problem, CARD, HOPPER, stale)
    assert (found.config, found.origin) == (best_choice(problem, CARD, HOPPER, ()).config, "results")


def test_a_winner_that_was_found_wrong_here_is_passed_over():
    problem = find_problem("alexnet.fc7", 1)
    winner = best_choice(problem, CARD, HOPPER, ())
    record = next(r for r in as_own("alexnet.fc7", 1) if r.config == winner.config)
    wrong = replace(record, gpu="emulator", status=Status.WRONG, time_us=None)
    assert best_choice(problem, CARD, HOPPER, [wrong]).config != winner.config


def test_the_default_of_a_users_operation_is_the_last_copy_of_its_kernel(tmp_path):
    operation, kernel = write_own_operation(tmp_path / "scale.py")
    copy_variant(load_variant(kernel), tmp_path / "second")
    assert choice(str(operation), None) == ("second", "default")


def test_reading_finals_alone_loses_none():
    assert recorded("final") == [record for record in recorded() if record.kind == "final"]
    layer = find_problem("conv1").layer
    assert recorded_on(layer) == [r for r in recorded() if r.kind != "trial" or r.layer == layer]


def test_training_counts_the_preparation_of_weights():
    slow_to_pack = [
        replace(r, prepare_us=1e6) if r.variant == "streaming" else r for r in as_own("alexnet.fc7", 1)
    ]
    assert choice("alexnet.fc7", 1, slow_to_pack)[0] == "streaming"
    assert choice("alexnet.fc7", 1, slow_to_pack, training=True)[0] == "pipelined"


def test_training_keeps_to_direct_kernels():
    assert choice("conv2", 1000)[0] == "winograd_stationary"
    assert choice("conv2", 1000, training=True)[0] == "persistent"


def test_a_fast_algorithm_stays_at_a_batch_that_the_winner_does_not_fit():
    assert choice("alexnet.conv3", 32)[0].startswith(("fft", "winograd"))
