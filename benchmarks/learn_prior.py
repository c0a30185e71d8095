"""Learns the prior again from the recorded sweeps. Run it after adding to those; it needs no GPU.

python benchmarks/learn_prior.py
"""

from experiments.priors import FILE, operations_with_data
from experiments.recorded import recorded
from tuner.prior.learning import examples_of, learn

if __name__ == "__main__":
    learn(examples_of(recorded(), operations_with_data())).save(FILE)
    print(f"Wrote {FILE}")
