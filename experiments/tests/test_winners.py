"""Which kernel a layer gets."""

from dataclasses import replace

from experiments import find_problem
from experiments.recorded import recorded
from experiments.winners import best_choice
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


def test_a_winner_that_is_illegal_at_this_batch_gives_way_to_the_default_not_to_a_slow_rung():
    assert choice("lenet86.fc1", 3) == ("pipelined", "default")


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
