"""What is studied: the layer catalogue, sweeps, networks, peers, profiles and the recorded measurements."""

from experiments.layers import find_problem
from experiments.transfers import profile_transfers
from experiments.tuning import bench, tune

__all__ = ["bench", "find_problem", "profile_transfers", "tune"]
