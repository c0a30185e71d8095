"""Learns the prior again from the recorded sweeps. Run it after adding to those; it needs no GPU.

python benchmarks/learn_prior.py
"""

from pathlib import Path

from experiments.priors import FILE, operations_with_data
from experiments.recorded import recorded
from tuner import Store
from tuner.prior.learning import examples_of, learn

# What `optimize` timed on whole models' layers. Their L2 was warm, so they stay apart from the sweeps.
MODEL_LAYERS = Path(__file__).with_name("recorded")


def all_examples():
    layers = [record for record in Store(MODEL_LAYERS).read(["trial"]) if not record.source_hash]
    return examples_of([*layers, *recorded()], operations_with_data())


if __name__ == "__main__":
    learn(all_examples()).save(FILE)
    print(f"Wrote {FILE}")
