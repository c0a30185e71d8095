"""Learns the priors again from the recorded sweeps. Run it after adding to those; it needs no GPU.

python benchmarks/learn_priors.py
"""

from experiments.priors import file_of, operations_with_data
from experiments.recorded import recorded
from tuner.prior.learning import examples_of, learn

if __name__ == "__main__":
    for op in operations_with_data():
        learn(examples_of(recorded(), op)).save(file_of(op))
        print(f"Wrote {file_of(op)}")
