"""Learns the prior again from the recorded sweeps. Run it after adding to those; it needs no GPU.

python benchmarks/learn_prior.py
"""

from functools import cache
from pathlib import Path

from recording.survey import surveyed

from experiments.priors import FILE, operations_with_data
from experiments.recorded import recorded
from tuner import Store
from tuner.select.learning import examples_of, learn

# Trials that are part of no sweep: the prior's own first choices, and what `optimize` timed with a warm L2.
LAYERS = Path(__file__).with_name("recorded") / "layers"


@cache
def all_examples():
    return examples_of([*Store(LAYERS).read(), *surveyed(), *recorded()], operations_with_data())


if __name__ == "__main__":
    learn(all_examples()).save(FILE)
    print(f"Wrote {FILE}")
