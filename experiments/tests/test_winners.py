"""Which kernel a layer gets."""

from dataclasses import replace

from experiments import find_problem
from experiments.recorded import recorded
from experiments.winners import best_choice
from tuner import Status
from variants.cards import HOPPER

CARD = "NVIDIA H200"


def choice(layer, batch, own=(), **options):
    found = best_choice(find_problem(layer, batch), CARD, HOPPER, own, **options)
    return found.variant.name, found.origin


def as_own(layer, batch):
    return [replace(r, driver="mine") for r in recorded() if (r.workload, r.batch) == (layer, batch)]


def test_own_results_come_first_unless_a_recorded_batch_is_nearer():
    own = as_own("alexnet.fc7", 1)
    assert choice("alexnet.fc7", 1, own) == ("streaming", "results")
    assert choice("alexnet.fc7", 128, own) == ("pipelined", "recorded")


def test_a_winner_that_is_illegal_at_this_batch_gives_way_to_a_similar_layer_not_to_a_slow_rung():
    variant, origin = choice("lenet86.fc1", 3)
    assert origin == "nearest"
    assert variant not in ("naive", "coalesced", "shared")


def test_an_unswept_shape_starts_from_the_nearest_winner():
    swept = best_choice(find_problem("alexnet.conv1", 128), CARD, HOPPER, ())
    unswept = best_choice(find_problem("conv:C=3,H=227,W=227,M=96,K=11,STRIDE=4", 128), CARD, HOPPER, ())
    assert unswept == replace(swept, variant=unswept.variant, origin="nearest")
    assert unswept.variant.name == swept.variant.name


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


def test_reading_finals_alone_loses_none():
    assert recorded("final") == [record for record in recorded() if record.kind == "final"]


def test_training_counts_the_preparation_of_weights():
    slow_to_pack = [
        replace(r, prepare_us=1e6) if r.variant == "streaming" else r for r in as_own("alexnet.fc7", 1)
    ]
    assert choice("alexnet.fc7", 1, slow_to_pack)[0] == "streaming"
    assert choice("alexnet.fc7", 1, slow_to_pack, training=True)[0] == "pipelined"


def test_training_keeps_to_direct_kernels():
    assert choice("conv2", 1000)[0] == "winograd_1d"
    assert choice("conv2", 1000, training=True)[0] == "persistent"


def test_a_fast_winner_stays_at_a_batch_that_its_configuration_does_not_fit():
    assert choice("alexnet.conv3", 32) == ("fft", "default")
