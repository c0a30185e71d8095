"""The default sampler."""

from tuner.search.samplers import TpeSampler


class ModelSampler(TpeSampler):
    pass
