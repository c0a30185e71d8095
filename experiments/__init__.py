"""What is studied: the layer catalogue, sweeps, networks, peers, profiles and the recorded measurements."""

from experiments.layers import find_problem
from experiments.takeaway import __getattr__ as __getattr__
from experiments.transfers import profile_transfers
from experiments.tuning import bench, tune

__all__ = [
    "bench",
    "export_source",
    "find_problem",
    "profile_transfers",
    "replace_conv2d",
    "tune",
    "tuned_layer",
]
