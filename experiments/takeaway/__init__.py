"""A winner put to use outside the lab: as one CUDA file, or as a callable from Python."""

from experiments.takeaway.conv2d import replace_conv2d
from experiments.takeaway.export import export_source
from experiments.takeaway.layer import TunedLayer, tuned_layer

__all__ = ["TunedLayer", "export_source", "replace_conv2d", "tuned_layer"]
